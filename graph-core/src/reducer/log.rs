use crate::Result;
use crate::record::Op;

/// What a reducer did with one write.
pub struct OpLog {
    /// `None` when nothing is being saved, so that nothing is encoded.
    pub(crate) ops: Option<Vec<Op>>,
    /// The ops do not tell the new value: it must be stored whole.
    pub(crate) replaced: bool,
}

impl OpLog {
    #[inline]
    pub(crate) fn new(saving: bool) -> Self {
        Self { ops: saving.then(Vec::new), replaced: false }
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
            ops.push(op()?);
        }
        Ok(())
    }
}
