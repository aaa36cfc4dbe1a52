"""Plain sentences on what limits the game, from a summary's own figures."""

from collections.abc import Iterator
from typing import Any

from latencyd.game.pacer import reflex_cap_hz

Block = dict[str, Any]


def diagnose(summary: Block) -> list[dict[str, str]]:
    findings = [*_queueing(summary), *_input_wait(summary), *_pacing(summary), *_limits(summary)]
    if not findings and summary["display"]:
        known = {"judder": summary["display"]["judder_ms"], "queueing": summary["queue_depth"]}
        clear = " or ".join(["hitches", *(name for name, figure in known.items() if figure)])
        unknown = " and ".join(name for name, figure in known.items() if not figure)
        rest = f" {unknown.capitalize()} cannot be told from this run." if unknown else ""
        findings = [("steady", f"No {clear} stand out.{rest}")]
    return [{"code": code, "message": message} for code, message in findings]


def _mean(stages: Block, name: str) -> float:
    return float((stages.get(name) or {}).get("mean", 0))


def _dropping(summary: Block) -> float:
    """The share of dropped frames, if it is so large that frames replace each other, not queue."""
    dropped, presented = summary["frames"]["dropped"], summary["frames"]["presented"]
    return float(dropped / presented) if dropped and presented and dropped > presented / 20 else 0


def _queueing(summary: Block) -> Iterator[tuple[str, str]]:
    depth, refresh_hz = summary["queue_depth"], summary["refresh_hz"]
    if not depth or depth["p50"] < 2 or not summary["display"] or _dropping(summary):
        return
    waiting = round(depth["p50"]) - 1
    frames = "One frame queues" if waiting == 1 else f"{waiting} frames queue"
    frame_ms = summary["display"]["frame_time_ms"]["p50"]
    cost = waiting * frame_ms
    if summary["vsync"] and refresh_hz and frame_ms < 1100 / refresh_hz:
        cause = "vsync"
        advice = f"Cap at {reflex_cap_hz(refresh_hz)} fps, or allow one frame in flight."
    else:
        cause = "the GPU or the driver"
        advice = "Cap a little below the present frame rate, or allow one frame in flight."
    yield "queued", f"{frames} behind {cause}, adding about {cost:.0f} ms. {advice}"


def _input_wait(summary: Block) -> Iterator[tuple[str, str]]:
    rate = summary["present"] or summary["display"]
    for device, block in summary["latency"].items():
        wait = _mean(block["stages_ms"], "input_wait")
        if rate and wait > 1.2 * rate["frame_time_ms"]["mean"] + 2:
            yield (
                "late_input",
                f"A {device} press waits {wait:.0f} ms for the step that acts on it; half a frame "
                "is the least. Read input right before the step.",
            )
            break
    if (hold := _mean(summary["stages_ms"], "hold")) > 0.05:
        yield "held", f"Even delivery holds each swap back, adding {hold:.1f} ms on average."


def _pacing(summary: Block) -> Iterator[tuple[str, str]]:
    block = summary["display"] or summary["present"]
    if not block:
        return
    times = block["frame_time_ms"]
    if times["max"] > 2.5 * times["p50"] and times["max"] > times["p50"] + 8:
        yield (
            "hitches",
            f"The worst frame took {times['max']:.0f} ms, against {times['p50']:.1f} as a rule.",
        )
    if (block["judder_over_2ms_pct"] or 0) > 10:
        yield (
            "judder",
            f"{block['judder_over_2ms_pct']:.0f}% of frames show their moment more than 2 ms out "
            "of step. Keep the time from step to swap constant.",
        )
    if (block.get("repeats_by_cap_pct") or 0) > 1:
        yield (
            "cap_repeats",
            f"The cap of {summary['cap_fps']:g} fps repeats {block['repeats_by_cap_pct']:.0f}% of "
            "refreshes on a fixed-rate screen; with VRR it would repeat none.",
        )
    if share := _dropping(summary):
        yield "dropped", f"{share:.0%} of presented frames were replaced before they were shown."


def _limits(summary: Block) -> Iterator[tuple[str, str]]:
    bound_by = (summary.get("load") or {}).get("bound_by")
    if bound_by in ("gpu", "thread"):
        limit = "the GPU" if bound_by == "gpu" else "one of the game's threads"
        yield "bound", f"The frame rate is limited by {limit}."
