// Leaves every kind of glibc chunk behind: in use, lost, cached, binned, mapped, and in a second arena.
#include <pthread.h>
#include <stdlib.h>

void *kept[2][64];

static void *fill(void *slots) {
    void **blocks = slots;
    for (int i = 0; i < 64; i++) blocks[i] = calloc(1, i < 40 ? 24 : 40 * i);
    for (int i = 0; i < 62; i += 2) *(void **)blocks[i] = blocks[i + 2];
    for (int i = 1; i < 64; i += 2) free(blocks[i]);
    for (int i = 0; i < 32; i++) blocks[i] = NULL;
    return NULL;
}

void dump_here(void) {}

int main(void) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_create(&thread, &small, fill, kept[1]);
    pthread_join(thread, NULL);
    fill(kept[0]);
    kept[0][0] = malloc(200000);
    dump_here();
}
