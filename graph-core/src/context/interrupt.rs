use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::codec::{self, Json};
use crate::{Error, ErrorKind, InterruptId, Namespace, NodeResult, Result, Text};

/// A question that a paused task waits on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interrupt {
    /// What its answer is addressed to.
    pub id: InterruptId,
    /// The graph instance that asked.
    #[serde(default, skip_serializing_if = "Namespace::is_root")]
    pub source: Namespace,
    /// The node that asked.
    pub node: Text,
    question: Json,
}

impl Interrupt {
    /// The question, as the type that it was asked in or as a `serde_json::Value`.
    pub fn question<Q: DeserializeOwned>(&self) -> Result<Q> {
        codec::decode(&self.question)
    }
}

impl PartialEq for Interrupt {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.question.get() == other.question.get()
    }
}

impl Context {
    /// Asks a question and gives its answer. Until there is one, this returns an error that pauses the run:
    /// pass it on with `?`.
    ///
    /// Once answered, the node starts again from its first line, and its questions get their answers in
    /// order. Put work that must not be repeated in [`once`](Context::once). An answer that is not an `A`
    /// fails the run with [`ErrorKind::InvalidAnswer`] and leaves the question pending.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use graph_core::*;
    /// # #[derive(Clone, Default, State)] struct Order { approved: bool }
    /// async fn approve(_: Arc<Order>, context: Context) -> NodeResult<OrderUpdate> {
    ///     let approved: bool = context.interrupt("Ship it?")?;
    ///     Ok(Order::update().approved(approved))
    /// }
    /// ```
    pub fn interrupt<A: DeserializeOwned>(&self, question: impl Serialize) -> NodeResult<A> {
        self.interrupt_checked(question, |_| Ok(()))
    }

    /// As [`interrupt`](Context::interrupt), but an answer must also pass `check`.
    pub fn interrupt_checked<A: DeserializeOwned>(
        &self,
        question: impl Serialize,
        check: impl FnOnce(&A) -> NodeResult<()>,
    ) -> NodeResult<A> {
        let occurrence = self.task.log().occurrence(&format!("#{}", self.prefix()));
        let key = format!("{}{occurrence}", self.prefix());
        let id = InterruptId::new(&self.task.id(), &key);
        let answer = self.task.lane.session.answer(&id).map(|json| {
            let answer = codec::decode(json)?;
            check(&answer).map(|()| answer)
        });
        let rejection = match answer {
            Some(Ok(answer)) => {
                let mut log = self.task.log();
                log.has_asked = true;
                log.used.push(format!("#{key}"));
                return Ok(answer);
            }
            Some(Err(why)) => Some(format!("the answer to `{id}` was not accepted: {why}; answer it again")),
            None => None,
        };
        let question = codec::encode_one_way(&question)?;
        let mut log = self.task.log();
        log.asked.push(Interrupt {
            id,
            source: self.namespace().clone(),
            node: self.node().into(),
            question,
        });
        (log.has_asked, log.suspended) = (true, true);
        match rejection {
            Some(why) => Err(Error::new(ErrorKind::InvalidAnswer, &*log.rejection.insert(why)).into()),
            None => Err(Error::suspended().into()),
        }
    }
}
