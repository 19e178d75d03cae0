"""The `clusters` selector: a hidden Markov model of runs along the genome, checked against permutations."""
