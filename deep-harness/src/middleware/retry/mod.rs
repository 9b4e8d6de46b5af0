//! Trying a failed call again, or with another model.
