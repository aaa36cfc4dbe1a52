/* Stage stamps for latencyd, for C99 and C++ with GCC or Clang. There is nothing to link or set up.
 *
 *     latencyd_stamp(frame, "sim_start");
 *     latencyd_stamp_detail(frame, "input", "key");
 *     latencyd_stamp_serial(frame, serial);       // present_start with its X Present serial
 *     latencyd_end_frame();                       // once a frame, in each thread that stamps
 *     latencyd_flush();                           // before such a thread ends
 *
 * Without LATENCYD_STAMPS in the environment nothing is written. Each thread has its own buffer
 * and appends whole lines, so threads need no lock. Under a strict -std=c99, define
 * _POSIX_C_SOURCE as 200809L or include this file first.
 */
#ifndef LATENCYD_STAMPS_H
#define LATENCYD_STAMPS_H

#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    LATENCYD_MAX_STAGE = 64,
    LATENCYD_MAX_DETAIL = 256,
    LATENCYD_MAX_LINE = 2 * 21 + LATENCYD_MAX_STAGE + LATENCYD_MAX_DETAIL + 2,
    /* At high frame rates several frames share one write, which is most of the cost. */
    LATENCYD_WRITE_EVERY_NS = 10000000
};

struct latencyd_buffer {
    uint64_t last_ns, due_ns;
    size_t used;
    char bytes[4096];
};

/* Weak, so that all source files of a program share them. The descriptor is kept plus two:
 * 0 is "not opened yet" and 1 is "off". */
__attribute__((weak)) int latencyd_file_;
__attribute__((weak)) __thread struct latencyd_buffer latencyd_buffer_;

static inline void latencyd_flush(void);

static inline int latencyd_descriptor_(void)
{
    int state = __atomic_load_n(&latencyd_file_, __ATOMIC_ACQUIRE);
    if (!state) {
        const char *path = getenv("LATENCYD_STAMPS");
        int flags = O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC;
        int opened = path && *path ? open(path, flags, 0600) : -1;
        if (__atomic_compare_exchange_n(&latencyd_file_, &state, opened + 2, 0, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
            state = opened + 2;
            atexit(latencyd_flush);
        } else if (opened >= 0) {
            close(opened);
        }
    }
    return state - 2;
}

static inline uint64_t latencyd_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* Append this thread's waiting lines now. */
static inline void latencyd_flush(void)
{
    struct latencyd_buffer *buffer = &latencyd_buffer_;
    if (buffer->used) {
        /* A full disk must not stop the game; latencyd reports the cut line. */
        ssize_t written = write(latencyd_descriptor_(), buffer->bytes, buffer->used);
        (void)written;
        buffer->used = 0;
        buffer->due_ns = buffer->last_ns + LATENCYD_WRITE_EVERY_NS;
    }
}

static inline void latencyd_end_frame(void)
{
    if (latencyd_buffer_.last_ns >= latencyd_buffer_.due_ns)
        latencyd_flush();
}

static inline char *latencyd_number_(char *out, uint64_t value)
{
    /* Four digits at a time: the divisions within a group do not wait for each other. */
    char digits[40] = {0};
    size_t first = 20;
    do {
        unsigned group = (unsigned)(value % 10000);
        value /= 10000;
        first -= 4;
        digits[first] = (char)('0' + group / 1000);
        digits[first + 1] = (char)('0' + group / 100 % 10);
        digits[first + 2] = (char)('0' + group / 10 % 10);
        digits[first + 3] = (char)('0' + group % 10);
    } while (value);
    while (first < 19 && digits[first] == '0')
        first++;
    /* A fixed size needs no call, and a line always has room for it. */
    memcpy(out, digits + first, 20);
    return out + (20 - first);
}

static inline char *latencyd_text_(char *out, const char *text, size_t most)
{
    *out++ = ' ';
    for (; *text && most; text++, most--)
        *out++ = *text == '\n' || *text == '\r' ? ' ' : *text;
    return out;
}

static inline char *latencyd_begin_line_(uint64_t time_ns, uint64_t frame, const char *stage)
{
    struct latencyd_buffer *buffer = &latencyd_buffer_;
    char *out;
    if (buffer->used > sizeof buffer->bytes - LATENCYD_MAX_LINE)
        latencyd_flush();
    if (time_ns > buffer->last_ns)
        buffer->last_ns = time_ns;
    out = latencyd_number_(buffer->bytes + buffer->used, time_ns);
    *out++ = ' ';
    return latencyd_text_(latencyd_number_(out, frame), stage, LATENCYD_MAX_STAGE);
}

static inline void latencyd_end_line_(char *out)
{
    *out++ = '\n';
    latencyd_buffer_.used = (size_t)(out - latencyd_buffer_.bytes);
}

/* For a moment that is not now, such as "displayed" or "gpu_done". `detail` may be NULL. */
static inline void latencyd_stamp_at(uint64_t time_ns, uint64_t frame, const char *stage,
                                     const char *detail)
{
    if (latencyd_descriptor_() >= 0) {
        char *out = latencyd_begin_line_(time_ns, frame, stage);
        if (detail) {
            out = latencyd_text_(out, detail, LATENCYD_MAX_DETAIL);
            latencyd_buffer_.due_ns = 0; /* latencyd is waiting for presses and marks. */
        }
        latencyd_end_line_(out);
    }
}

static inline void latencyd_stamp_detail(uint64_t frame, const char *stage, const char *detail)
{
    if (latencyd_descriptor_() >= 0)
        latencyd_stamp_at(latencyd_now_ns(), frame, stage, detail);
}

static inline void latencyd_stamp(uint64_t frame, const char *stage)
{
    latencyd_stamp_detail(frame, stage, NULL);
}

static inline void latencyd_stamp_serial(uint64_t frame, uint32_t serial)
{
    if (latencyd_descriptor_() >= 0) {
        char *out = latencyd_begin_line_(latencyd_now_ns(), frame, "present_start");
        *out++ = ' ';
        latencyd_end_line_(latencyd_number_(out, serial));
    }
}

#ifdef __cplusplus
}
#endif

#endif
