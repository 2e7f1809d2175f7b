// Loses objects with vtables and callbacks, and owns others through pointers past their start.
#include <cstring>
#include <map>
#include <string>
#include <unistd.h>

namespace shop {
struct Listener { virtual ~Listener() {} long id = 0; };
struct Closeable { virtual ~Closeable() {} long state = 0; };
struct Basket : Listener, Closeable { std::string owner = std::string(100, 'o'); };
struct Counted { ~Counted() { uses = 0; } long uses = 0; };
}

struct Job { long id; void (*done)(); char name[48]; };
void on_job_done() {}

shop::Closeable *by_second_base;
shop::Counted *by_array_cookie;
char *by_cursor;
std::map<int, shop::Basket *> open_baskets;

void work() {
    for (int i = 0; i < 500; i++) new shop::Basket;
    for (int i = 0; i < 70; i++) new Job{i, on_job_done, {}};
    by_second_base = new shop::Basket;
    by_array_cookie = new shop::Counted[20];
    by_cursor = new char[300]() + 40;
    for (int i = 0; i < 30; i++) open_baskets[i] = new shop::Basket;
}

void wipe_stack() {
    volatile char stale[16384];
    for (size_t i = 0; i < sizeof stale; i++) stale[i] = 0;
}

extern "C" void dump_here() {}

int main() {
    work();
    wipe_stack();
    dump_here();
    _exit(0);
}
