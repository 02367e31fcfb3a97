"""Statistics: sampling, estimates, comparisons, the gate, and agreement with people."""
