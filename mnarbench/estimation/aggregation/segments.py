"""Splitting the segments of an array by bin."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_kernel


@compile_kernel
def split_segments(
    keys: Array, payload: Array, offsets: Array, edges: Array
) -> tuple[Array, Array, Array]:
    """Split each segment into one for each bin, with a stable counting sort.

    Args:
        keys: The values that are binned. One that equals an edge is in the upper bin.
        payload: Values that move with `keys`, or an empty array.
        offsets: The start of each segment, and the end of the last.
        edges: The inner edges of the bins, in ascending order.

    Returns:
        The reordered `keys`, the reordered `payload`, and the offsets of the new segments.
    """
    bin_count = len(edges) + 1
    sorted_keys = np.empty(len(keys), keys.dtype)
    sorted_payload = np.empty(len(payload), payload.dtype)
    new_offsets = np.zeros((len(offsets) - 1) * bin_count + 1, np.int64)
    for segment in range(len(offsets) - 1):
        segment_keys = keys[offsets[segment] : offsets[segment + 1]]
        segment_payload = payload[offsets[segment] : offsets[segment + 1]]
        bins = np.zeros(len(segment_keys), np.uint16)
        for edge in edges:
            for i in range(len(segment_keys)):
                bins[i] += segment_keys[i] >= edge

        # These hold first the size of each bin, then its next free slot, and finally its end.
        first_end = segment * bin_count + 1
        cursors = new_offsets[first_end : first_end + bin_count].view(np.uint64)
        for i in range(len(segment_keys)):
            cursors[bins[i]] += np.uint64(1)
        start = np.uint64(offsets[segment])
        for bin_index in range(bin_count):
            bin_size = cursors[bin_index]
            cursors[bin_index] = start
            start += bin_size
        for i in range(len(segment_keys)):
            slot = cursors[bins[i]]
            sorted_keys[slot] = segment_keys[i]
            if len(payload):
                sorted_payload[slot] = segment_payload[i]
            cursors[bins[i]] = slot + np.uint64(1)
    return sorted_keys, sorted_payload, new_offsets
