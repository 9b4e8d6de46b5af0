//! Deepgraph.
