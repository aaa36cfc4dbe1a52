/* A native Wayland client that stamps its presentation feedback as `displayed`.
 *
 * The compositor names its clock, which for headless Weston is not CLOCK_MONOTONIC, so each time is
 * converted by its age. It prints each presented frame with its time on the compositor's clock.
 */
#define _GNU_SOURCE
#include "latencyd_stamps.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <wayland-client.h>

#include "presentation-time.h"
#include "xdg-shell.h"

enum { SIDE = 128, BYTES = SIDE * SIDE * 4 };

static struct wl_compositor *compositor;
static struct wl_shm *shm;
static struct xdg_wm_base *shell;
static struct wp_presentation *presentation;
static clockid_t their_clock;
static int may_draw;

static void presented(void *frame, struct wp_presentation_feedback *feedback, uint32_t high,
                      uint32_t low, uint32_t ns, uint32_t refresh, uint32_t count_high,
                      uint32_t count_low, uint32_t flags)
{
    struct timespec theirs;
    clock_gettime(their_clock, &theirs);
    uint64_t now_ns = latencyd_now_ns(), shown_ns = (((uint64_t)high << 32) + low) * 1000000000 + ns;
    uint64_t age_ns = theirs.tv_sec * UINT64_C(1000000000) + theirs.tv_nsec - shown_ns;
    latencyd_stamp_at(now_ns - age_ns, (uintptr_t)frame, "displayed", NULL);
    printf("%" PRIuPTR " %" PRIu64 "\n", (uintptr_t)frame, shown_ns);
    fflush(stdout);
    wp_presentation_feedback_destroy(feedback);
}

static void discarded(void *frame, struct wp_presentation_feedback *feedback)
{
    wp_presentation_feedback_destroy(feedback);
}

static void synced(void *frame, struct wp_presentation_feedback *feedback, struct wl_output *o) {}
static void clock_named(void *data, struct wp_presentation *from, uint32_t id) { their_clock = id; }
static void pinged(void *data, struct xdg_wm_base *from, uint32_t n) { xdg_wm_base_pong(from, n); }
static void gone(void *data, struct wl_registry *registry, uint32_t name) {}

static void configured(void *data, struct xdg_surface *surface, uint32_t serial)
{
    xdg_surface_ack_configure(surface, serial);
    may_draw = 1;
}

static void frame_done(void *data, struct wl_callback *callback, uint32_t time)
{
    wl_callback_destroy(callback);
    may_draw = 1;
}

static void offered(void *data, struct wl_registry *registry, uint32_t name, const char *kind,
                    uint32_t version)
{
    static const struct wp_presentation_listener on_clock = {clock_named};
    static const struct xdg_wm_base_listener on_ping = {pinged};
    if (!strcmp(kind, "wl_compositor")) {
        compositor = wl_registry_bind(registry, name, &wl_compositor_interface, 1);
    } else if (!strcmp(kind, "wl_shm")) {
        shm = wl_registry_bind(registry, name, &wl_shm_interface, 1);
    } else if (!strcmp(kind, "xdg_wm_base")) {
        shell = wl_registry_bind(registry, name, &xdg_wm_base_interface, 1);
        xdg_wm_base_add_listener(shell, &on_ping, NULL);
    } else if (!strcmp(kind, "wp_presentation")) {
        presentation = wl_registry_bind(registry, name, &wp_presentation_interface, 1);
        wp_presentation_add_listener(presentation, &on_clock, NULL);
    }
}

int main(void)
{
    static const struct wl_registry_listener on_offer = {offered, gone};
    static const struct xdg_surface_listener on_configure = {configured};
    static const struct wl_callback_listener on_frame = {frame_done};
    static const struct wp_presentation_feedback_listener on_shown = {synced, presented, discarded};

    struct wl_display *display = wl_display_connect(NULL);
    if (!display)
        return 3;
    wl_registry_add_listener(wl_display_get_registry(display), &on_offer, NULL);
    wl_display_roundtrip(display);
    int memory = memfd_create("pixels", 0);
    if (!presentation || !shell || ftruncate(memory, BYTES))
        return 3;
    struct wl_buffer *buffer = wl_shm_pool_create_buffer(
        wl_shm_create_pool(shm, memory, BYTES), 0, SIDE, SIDE, SIDE * 4, WL_SHM_FORMAT_XRGB8888);
    struct wl_surface *surface = wl_compositor_create_surface(compositor);
    struct xdg_surface *window = xdg_wm_base_get_xdg_surface(shell, surface);
    xdg_surface_add_listener(window, &on_configure, NULL);
    xdg_surface_get_toplevel(window);
    wl_surface_commit(surface);

    for (uintptr_t frame = 0;; frame++) {
        while (!may_draw)
            if (wl_display_dispatch(display) < 0)
                return 0;
        may_draw = 0;
        latencyd_stamp(frame, "sim_start");
        wl_surface_attach(surface, buffer, 0, 0);
        wl_surface_damage(surface, 0, 0, SIDE, SIDE);
        wl_callback_add_listener(wl_surface_frame(surface), &on_frame, NULL);
        wp_presentation_feedback_add_listener(wp_presentation_feedback(presentation, surface),
                                              &on_shown, (void *)frame);
        latencyd_stamp(frame, "present_start");
        wl_surface_commit(surface);
        latencyd_end_frame();
    }
}
