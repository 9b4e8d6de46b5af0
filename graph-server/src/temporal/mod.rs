//! Spreads runs over a pool of workers, through Temporal.
