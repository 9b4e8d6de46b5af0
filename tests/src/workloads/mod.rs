//! Graphs for the tests that stop a run from outside, and a way to carry one on from wherever it stands.
