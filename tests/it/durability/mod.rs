//! What survives crashes, other processes, bad disks and changes of code.
