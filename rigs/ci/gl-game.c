/* A small stamped OpenGL game at 60 fps, to try a pacing check on.
 *
 *     cc -O2 -I latencyd/game rigs/ci/gl-game.c -o game -lGL -lX11 -lm
 *     ./game [N]      every Nth step hitches for 60 ms
 */
#include "latencyd_stamps.h"

#include <GL/glx.h>
#include <math.h>
#include <stdio.h>

enum { WIDTH = 480, HEIGHT = 270, BLADES = 48, PERIOD_NS = 16666667, HITCH_NS = 60000000 };

static void sleep_until(uint64_t time_ns)
{
    struct timespec when = {(time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL);
}

static void draw(float angle)
{
    glClear(GL_COLOR_BUFFER_BIT);
    glBegin(GL_TRIANGLES);
    for (int blade = 0; blade < BLADES; blade++) {
        float at = angle + 6.2832f * (float)blade / BLADES;
        glColor3f((float)blade / BLADES, 0.5f, 1);
        glVertex2f(0, 0);
        glVertex2f(cosf(at), sinf(at));
        glVertex2f(cosf(at + 0.08f), sinf(at + 0.08f));
    }
    glEnd();
}

int main(int argc, char **argv)
{
    uint64_t hitch_every = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    int wanted[] = {GLX_RGBA, GLX_DOUBLEBUFFER, None};
    Display *display = XOpenDisplay(NULL);
    XVisualInfo *visual = display ? glXChooseVisual(display, DefaultScreen(display), wanted) : NULL;
    if (!visual) {
        fputs("gl-game: no X display with OpenGL\n", stderr);
        return 1;
    }
    Window root = DefaultRootWindow(display);
    XSetWindowAttributes attributes = {
        .colormap = XCreateColormap(display, root, visual->visual, AllocNone)};
    Window window = XCreateWindow(display, root, 0, 0, WIDTH, HEIGHT, 0, visual->depth, InputOutput,
                                  visual->visual, CWColormap | CWBorderPixel, &attributes);
    XStoreName(display, window, "gl-game");
    XMapWindow(display, window);
    glXMakeCurrent(display, window, glXCreateContext(display, visual, NULL, True));

    uint64_t due_ns = 0;
    for (uint64_t frame = 1;; frame++) {
        uint64_t now_ns = latencyd_now_ns();
        due_ns = due_ns + PERIOD_NS > now_ns ? due_ns + PERIOD_NS : now_ns;
        sleep_until(due_ns);

        latencyd_stamp(frame, "sim_start");
        float angle = (float)fmod((double)latencyd_now_ns() / 1e9, 6.2832);
        if (hitch_every && frame % hitch_every == 0)
            sleep_until(latencyd_now_ns() + HITCH_NS);
        latencyd_stamp(frame, "sim_end");

        latencyd_stamp(frame, "submit_start");
        draw(angle);
        latencyd_stamp(frame, "submit_end");

        latencyd_stamp(frame, "present_start");
        glXSwapBuffers(display, window);
        latencyd_stamp(frame, "present_end");
        latencyd_end_frame();
    }
}
