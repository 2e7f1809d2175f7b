// @ts-check
// Writes a heap snapshot of about 400 MB to the path given as the first argument.
"use strict";

const ORDERS = 950_000;

class Order {
  /** @param {number} id @param {Order | undefined} related */
  constructor(id, related) {
    this.name = `order-${id}`;
    this.lines = [{ sku: id % 1000, order: this }];
    this.related = related;
  }
}

/** @type {Order[]} */
const orders = [];
for (let id = 0; id < ORDERS; id++) orders.push(new Order(id, orders[(id * 7919) % (id >> 1 || 1)]));
Object.assign(globalThis, { orders });
require("v8").writeHeapSnapshot(process.argv[2]);
