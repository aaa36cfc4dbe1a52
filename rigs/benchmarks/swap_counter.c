/* Preloaded: counts a program's swaps in the file SWAP_COUNTER, the same way whatever watches it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

void glXSwapBuffers(void *display, unsigned long drawable)
{
    static void (*next)(void *, unsigned long);
    static uint64_t *count;
    if (!next) {
        next = dlsym(RTLD_NEXT, "glXSwapBuffers");
        count = mmap(NULL, 8, PROT_WRITE, MAP_SHARED, open(getenv("SWAP_COUNTER"), O_RDWR), 0);
    }
    next(display, drawable);
    ++*count;
}
