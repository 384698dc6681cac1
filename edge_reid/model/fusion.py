"""The ways to join the global members."""

CONCAT, NN_TRIPLET, VOTE = "concat", "nn-triplet", "vote"
WEIGHTED_TRIPLET, WEIGHTED_ACCURACY = WEIGHTED = ("weighted-triplet", "weighted-accuracy")
FUSIONS = (CONCAT, NN_TRIPLET, *WEIGHTED, VOTE)
LEARNED = (NN_TRIPLET, *WEIGHTED)

# The net of `nn-triplet`: from the members' outputs, joined, to the only code that is kept.
FUSION_NET, FUSED_BITS = "fusion", 2048
