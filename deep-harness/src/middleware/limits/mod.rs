//! Limits on one agent's model calls and tool calls.
