//! What the tools that talk to other programs share.
