use std::path::PathBuf;
use std::time::Duration;

pub(crate) const USAGE: &str = "usage: conformance-server PORT [OPTION...]

  --db FILE|URL    the database; by default a temporary one
  --key KEY        require this API key
  --webhooks SECRET  sign webhooks with this, and allow them to 127.0.0.1
  --extra          also serve `tokens`, `nested`, `patient`, `counter`, `sleeper` and `agent`
  --chatter        also serve `chatter`, the agent of the benchmark's long chat
  --max-running N
  --max-queued N
  --grace SECONDS
  --trace FILE     append a line each time that a task of `slow` starts, and also serve `errand` and `alarm`

With the port 0 the system chooses one. The first line of output names it.

With the feature `services`, and Postgres:

  --temporal HOST:PORT  be a replica, which hands its runs to workers
  --queue NAME          the task queue
  --heartbeat SECONDS   how long a worker may be silent
  --worker SLOTS        be a worker instead; the last line of output counts its runs";

#[derive(Default)]
#[cfg_attr(not(feature = "services"), allow(dead_code))]
pub(crate) struct Options {
    pub port: u16,
    pub database: Option<String>,
    pub key: Option<String>,
    pub webhook_secret: Option<String>,
    pub has_extra: bool,
    pub has_chatter: bool,
    pub max_running: Option<usize>,
    pub max_queued: Option<usize>,
    pub grace: Option<Duration>,
    pub trace: Option<PathBuf>,
    pub temporal: Option<String>,
    pub queue: Option<String>,
    pub heartbeat: Option<Duration>,
    pub slots: Option<usize>,
}

impl Options {
    pub(crate) fn parse(mut words: impl Iterator<Item = String>) -> Option<Self> {
        let mut options = Self { port: words.next()?.parse().ok()?, ..Self::default() };
        let seconds = |word: String| Duration::try_from_secs_f64(word.parse().ok()?).ok();
        while let Some(flag) = words.next() {
            match &*flag {
                "--db" => options.database = Some(words.next()?),
                "--key" => options.key = Some(words.next()?),
                "--webhooks" => options.webhook_secret = Some(words.next()?),
                "--extra" => options.has_extra = true,
                "--chatter" => options.has_chatter = true,
                "--max-running" => options.max_running = Some(words.next()?.parse().ok()?),
                "--max-queued" => options.max_queued = Some(words.next()?.parse().ok()?),
                "--grace" => options.grace = Some(seconds(words.next()?)?),
                "--trace" => options.trace = Some(words.next()?.into()),
                "--temporal" => options.temporal = Some(words.next()?),
                "--queue" => options.queue = Some(words.next()?),
                "--heartbeat" => options.heartbeat = Some(seconds(words.next()?)?),
                "--worker" => options.slots = Some(words.next()?.parse().ok()?),
                _ => return None,
            }
        }
        Some(options)
    }
}
