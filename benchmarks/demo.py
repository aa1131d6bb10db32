"""Runs one image pipeline with and without ndheap, each in its own process, and compares them."""

import hashlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from worker import MIB, page_faults, process_bytes

import ndheap

FRAMES, HEIGHT, WIDTH = 150, 1080, 1920


def find_edges(frame: np.ndarray) -> np.ndarray:
    """Grey, normalise, blur, take gradients, and keep the strong ones."""
    red, green, blue = frame.astype(np.float32) / 255
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    padded = np.pad((grey - grey.mean()) / grey.std(), 1, mode="edge")
    across = (padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]) / 4
    blurred = (across[:-2] + 2 * across[1:-1] + across[2:]) / 4
    dy, dx = np.gradient(blurred)
    strength = np.sqrt(dx * dx + dy * dy)
    return np.where(strength > 4 * strength.mean(), strength, 0)


def run(on_heap: bool) -> dict[str, object]:
    if on_heap:
        ndheap.install()
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    noise = np.random.default_rng(0).integers(0, 16, (3, HEIGHT, WIDTH), np.uint8)
    scene = noise + np.uint8(200) * (np.sin(x / 90) * np.cos(y / 70) > 0.5)
    faults, start = page_faults(), time.perf_counter()
    total = sum(find_edges(np.roll(scene, 3 * step, axis=2)) for step in range(FRAMES))
    return {
        "seconds": f"{time.perf_counter() - start:.2f}",
        "page faults": f"{page_faults() - faults:,}",
        "peak RSS, MiB": process_bytes("VmHWM") // MIB,
        "result": hashlib.sha256(total).hexdigest()[:12],
    }


if __name__ == "__main__":
    print(f"Finding edges in {FRAMES} frames of {WIDTH} x {HEIGHT}\n")
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        stock, ours = pool.map(run, [False, True])
    print(f"{'':<14}{'NumPy':>14}{'with ndheap':>14}")
    for name in stock:
        print(f"{name:<14}{stock[name]:>14}{ours[name]:>14}")
    if stock["result"] != ours["result"]:
        sys.exit("\nThe results differ.")
    speed_up = float(stock["seconds"]) / float(ours["seconds"])
    print(f"\nThe results are equal, and ndheap ran at {speed_up:.1f} times the speed.")
