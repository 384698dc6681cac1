"""The few largest of many values, in a kernel. numba's own sorts take seconds to compile."""

import numpy as np

from edge_reid.jit import kernel


@kernel
def ranks(values: np.ndarray, most: int) -> np.ndarray:
    """The positions of the `most` largest of float32 `values`, none negative, largest first.

    Values within 1% of each other may count as equal; those keep their order.
    """
    # A radix sort on the exponent and 8 bits of the mantissa, which order like an integer.
    keys = values.view(np.uint32)
    order, spare = np.arange(len(values)), np.empty(len(values), np.int64)
    for shift in (15, 23):
        starts = np.zeros(257, np.int64)
        for at in range(len(values)):
            starts[256 - (keys[at] >> shift & 255)] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        for position in order:
            digit = 255 - (keys[position] >> shift & 255)
            spare[starts[digit]] = position
            starts[digit] += 1
        order, spare = spare, order
    return order[:most]
