//! What `serve` and `worker` need to be part of a pool.
