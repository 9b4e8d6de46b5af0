//! A budget for an agent and all that runs inside it.
