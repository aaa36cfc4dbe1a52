/* Presents 1,000 frames a second without vsync, with eight stamps each. Prints its window's id. */
#include "latencyd_stamps.h"

#include <stdio.h>
#include <xcb/present.h>

int main(void)
{
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(x)).data;
    xcb_window_t window = xcb_generate_id(x);
    xcb_pixmap_t pixmap = xcb_generate_id(x);
    xcb_create_window(x, 0, window, screen->root, 0, 0, 64, 64, 0, 0, 0, 0, NULL);
    xcb_create_pixmap(x, screen->root_depth, pixmap, window, 64, 64);
    xcb_request_check(x, xcb_map_window_checked(x, window));
    printf("%u\n", window);
    fflush(stdout);

    uint64_t due_ns = latencyd_now_ns();
    for (uint32_t frame = 0; !xcb_connection_has_error(x); frame++) {
        due_ns += 1000000;
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        latencyd_stamp(frame, "input_sample");
        latencyd_stamp(frame, "sim_start");
        latencyd_stamp(frame, "sim_end");
        latencyd_stamp(frame, "submit_start");
        latencyd_stamp(frame, "submit_end");
        latencyd_stamp_serial(frame, frame);
        xcb_present_pixmap(x, window, pixmap, frame, 0, 0, 0, 0, 0, 0, 0, XCB_PRESENT_OPTION_ASYNC,
                           0, 0, 0, 0, NULL);
        xcb_flush(x);
        latencyd_stamp(frame, "present_end");
        latencyd_stamp(frame, "gpu_done");
        latencyd_end_frame();
    }
    return 0;
}
