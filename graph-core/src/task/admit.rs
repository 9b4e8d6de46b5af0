use crate::error::contain_panic;
use crate::state::Writes;
use crate::{Channels, Error, ErrorKind, Interrupt, NodeResult, Result, Update};

/// Something from outside that is about to enter a graph. See [`StateGraph::admit`](crate::StateGraph::admit).
#[non_exhaustive]
pub enum Admission<'a, S> {
    /// A run's input.
    Input(&'a mut Update<S>),
    /// The values of an update or a fork.
    Edit(&'a mut Update<S>),
    /// The values or the input of an update or a fork in a graph that runs inside this one, before that graph's own
    /// hooks see them. The channels are that graph's; [`Update::edit_stored`] reaches them whatever their types.
    NestedEdit(&'a mut Update<Channels>),
    /// An answer to a pending question, at any depth.
    Answer(&'a Interrupt, &'a mut serde_json::Value),
    /// The name and the value of a [signal](crate::Thread::signal).
    Signal(&'a str, &'a mut serde_json::Value),
}

impl<S> Admission<'_, S> {
    /// The same admission for a shorter time, to pass it to several functions in turn.
    pub fn reborrow(&mut self) -> Admission<'_, S> {
        match self {
            Self::Input(update) => Admission::Input(update),
            Self::Edit(update) => Admission::Edit(update),
            Self::NestedEdit(update) => Admission::NestedEdit(update),
            Self::Answer(question, answer) => Admission::Answer(question, answer),
            Self::Signal(name, value) => Admission::Signal(name, value),
        }
    }
}

pub(crate) enum RawAdmission<'a> {
    Input(&'a mut Writes),
    Edit(&'a mut Writes),
    NestedEdit(&'a mut Update<Channels>),
    Answer(&'a Interrupt, &'a mut serde_json::Value),
    Signal(&'a str, &'a mut serde_json::Value),
}

pub(crate) type AdmitFn = Box<dyn Fn(RawAdmission<'_>) -> Result<()> + Send + Sync>;

pub(crate) fn erase_admit_hook<S>(
    hook: impl Fn(Admission<'_, S>) -> NodeResult<()> + Send + Sync + 'static,
) -> AdmitFn {
    Box::new(move |admission| {
        let is_input = matches!(admission, RawAdmission::Input(_));
        contain_panic(|| {
            match admission {
                RawAdmission::Answer(question, answer) => hook(Admission::Answer(question, answer)),
                RawAdmission::Signal(name, value) => hook(Admission::Signal(name, value)),
                RawAdmission::NestedEdit(update) => hook(Admission::NestedEdit(update)),
                RawAdmission::Input(writes) | RawAdmission::Edit(writes) => {
                    let mut update = Update::from(std::mem::take(writes));
                    let verdict = hook(if is_input {
                        Admission::Input(&mut update)
                    } else {
                        Admission::Edit(&mut update)
                    });
                    *writes = update.writes;
                    verdict
                }
            }
            .map_err(|refusal| match refusal.kind() {
                ErrorKind::Incompatible => refusal.into(),
                _ => Error::from(refusal).with_kind(ErrorKind::Refused),
            })
        })
    })
}
