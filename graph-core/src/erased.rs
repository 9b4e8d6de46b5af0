use std::any::Any;

use crate::{Error, Result};

/// A clonable value of any type. Types are erased once, where a node or channel is registered.
pub(crate) struct Erased(Box<dyn AnyClone>);

trait AnyClone: Any + Send + Sync {
    fn duplicate(&self) -> Erased;
}

impl<T: Any + Clone + Send + Sync> AnyClone for T {
    fn duplicate(&self) -> Erased {
        Erased::new(self.clone())
    }
}

impl Erased {
    pub(crate) fn new<T: Any + Clone + Send + Sync>(value: T) -> Self {
        Self(Box::new(value))
    }

    #[inline]
    pub(crate) fn as_any(&self) -> &dyn Any {
        &*self.0
    }

    #[inline]
    pub(crate) fn as_any_mut(&mut self) -> &mut dyn Any {
        &mut *self.0
    }

    #[inline]
    pub(crate) fn take<T: Any>(self) -> Result<T> {
        let any: Box<dyn Any> = self.0;
        any.downcast().map(|value| *value).map_err(|_| Error::wrong_type::<T>())
    }
}

impl Clone for Erased {
    fn clone(&self) -> Self {
        (*self.0).duplicate()
    }
}

#[inline]
pub(crate) fn cast<T: Any>(value: &dyn Any) -> Result<&T> {
    value.downcast_ref().ok_or_else(Error::wrong_type::<T>)
}

#[inline]
pub(crate) fn cast_mut<T: Any>(value: &mut dyn Any) -> Result<&mut T> {
    value.downcast_mut().ok_or_else(Error::wrong_type::<T>)
}
