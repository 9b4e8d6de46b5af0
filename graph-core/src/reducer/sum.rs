use std::marker::PhantomData;

use super::{Reducer, Traits};
use crate::{Data, NodeError, NodeResult};

/// A write adds to the value. An overflow is an error.
pub struct Sum<T>(PhantomData<fn() -> T>);

/// What [`Sum`] can add.
#[diagnostic::on_unimplemented(message = "`sum` needs a number, and `{Self}` is not one")]
pub trait Number: Data + Copy {
    /// The sum, or `None` if it does not fit.
    fn checked_sum(self, other: Self) -> Option<Self>;
}

macro_rules! numbers {
    ($sum:expr; $($number:ty)*) => {
        $(impl Number for $number {
            fn checked_sum(self, other: Self) -> Option<Self> {
                let sum: fn(Self, Self) -> Option<Self> = $sum;
                sum(self, other)
            }
        })*
    };
}

numbers!(Self::checked_add; u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
numbers!(|a, b| Some(a + b).filter(|sum| sum.is_finite()); f32 f64);

impl<T: Number> Reducer for Sum<T> {
    type Value = T;
    type Write = T;

    const TRAITS: Traits = Traits::named("sum");

    fn reduce(value: &mut T, write: T) -> NodeResult<()> {
        let overflow = || NodeError::msg(format!("the sum does not fit in `{}`", std::any::type_name::<T>()));
        *value = value.checked_sum(write).ok_or_else(overflow)?;
        Ok(())
    }

    fn json_schema() -> Option<serde_json::Value> {
        Some(serde_json::json!({ "type": "number" }))
    }

    fn combine(earlier: &mut T, later: T) -> Option<T> {
        Self::reduce(earlier, later).err().map(|_| later)
    }
}
