/* The least that a recorder in C can do: wake for each Present event of a window, and keep its time. */
#include <stdlib.h>
#include <xcb/present.h>

int main(int count, char **words)
{
    static volatile uint64_t times[4096];
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    xcb_present_select_input(x, xcb_generate_id(x), strtoul(words[count - 1], NULL, 10),
                             XCB_PRESENT_EVENT_MASK_COMPLETE_NOTIFY);
    xcb_flush(x);
    xcb_generic_event_t *event;
    for (unsigned seen = 0; (event = xcb_wait_for_event(x)); free(event))
        if (event->response_type == XCB_GE_GENERIC)
            times[seen++ % 4096] = ((xcb_present_complete_notify_event_t *)event)->ust;
    return 0;
}
