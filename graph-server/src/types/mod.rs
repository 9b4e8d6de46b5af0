//! The data of runs that every layer above uses.

mod afterwards;
mod ending;
mod record;
pub(crate) mod state_json;
mod stream_options;
mod text_buffer;
mod time;

pub(crate) use self::afterwards::{Afterwards, Firing};
pub(crate) use self::ending::{End, Ending, Finish, Output, Success};
pub(crate) use self::record::{
    Failure, Finished, Job, RunId, RunInfo, RunOptions, RunStatus, Stop, Strategy,
};
pub(crate) use self::state_json::StateJson;
pub(crate) use self::stream_options::{Mode, StreamOptions};
pub(crate) use self::text_buffer::TextBuffer;
pub(crate) use self::time::{now, time};
