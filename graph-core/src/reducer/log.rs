use crate::record::Op;
use crate::{Result, codec};

/// What a reducer did with one write.
pub struct OpLog {
    /// `None` when nothing is being saved, so that nothing is encoded.
    pub(crate) ops: Option<Vec<Op>>,
    /// The ops do not tell the new value: it must be stored whole.
    pub(crate) replaced: bool,
    bytes: usize,
}

impl OpLog {
    #[inline]
    pub(crate) fn new(saving: bool) -> Self {
        Self { ops: saving.then(Vec::new), replaced: false, bytes: 0 }
    }

    #[inline]
    pub(crate) fn replaced(&mut self) {
        self.replaced = true;
    }

    pub(crate) fn is_saving(&self) -> bool {
        self.ops.is_some()
    }

    pub(crate) fn push(&mut self, op: impl FnOnce() -> Result<Op>) -> Result<()> {
        if let Some(ops) = &mut self.ops {
            let op = op()?;
            self.bytes += match &op {
                Op::Append(items) => items.iter().map(|item| item.get().len()).sum(),
                Op::Set(json) | Op::Replace(_, json) | Op::Put(_, json) => json.get().len(),
                Op::Delete(_) | Op::Remove(_) => 0,
            };
            codec::check_write_size(self.bytes)?;
            ops.push(op);
        }
        Ok(())
    }
}
