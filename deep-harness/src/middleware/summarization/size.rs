//! Amounts of conversation, and conditions on them.

/// An amount of conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Size {
    /// A number of messages.
    Messages(usize),
    /// A number of tokens.
    Tokens(usize),
    /// A part of the context window, above 0 and at most 1.
    Fraction(f64),
}

impl Size {
    /// `known` where the window is, and `unknown` elsewhere.
    pub(super) fn default_for(window: Option<usize>, known: f64, unknown: Self) -> Self {
        if window.is_some() { Self::Fraction(known) } else { unknown }
    }

    /// `None` for a number of messages, and for a fraction of an unknown window.
    pub(super) fn tokens(self, window: Option<usize>) -> Option<usize> {
        match self {
            Self::Messages(_) => None,
            Self::Tokens(tokens) => Some(tokens),
            Self::Fraction(fraction) => window.map(|window| (window as f64 * fraction) as usize),
        }
    }

    pub(super) fn half(self) -> Self {
        match self {
            Self::Messages(count) => Self::Messages(count / 2),
            Self::Tokens(tokens) => Self::Tokens(tokens / 2),
            Self::Fraction(fraction) => Self::Fraction(fraction / 2.0),
        }
    }

    pub(super) fn mistake(self) -> Option<String> {
        match self {
            Self::Messages(0) | Self::Tokens(0) => Some("a size of 0; give at least 1".to_owned()),
            Self::Fraction(fraction) if !(fraction > 0.0 && fraction <= 1.0) => {
                Some(format!("the fraction {fraction}; give one above 0 and at most 1"))
            }
            _ => None,
        }
    }
}

/// When a request is large enough to act on. A [`Size`] converts into "at least this large".
///
/// ```
/// use deep_harness::middleware::{Size, Trigger};
///
/// let long_and_large = Trigger::all([Size::Messages(40), Size::Tokens(20_000)]);
/// let trigger = Trigger::any([long_and_large, Size::Fraction(0.8).into()]);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Trigger(Condition);

#[derive(Clone, Debug, PartialEq)]
enum Condition {
    AtLeast(Size),
    Any(Vec<Trigger>),
    All(Vec<Trigger>),
}

impl Trigger {
    /// Fires when one of these does.
    pub fn any(triggers: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self(Condition::Any(triggers.into_iter().map(Into::into).collect()))
    }

    /// Fires when all of these do, if there are any.
    pub fn all(triggers: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self(Condition::All(triggers.into_iter().map(Into::into).collect()))
    }

    /// Never fires.
    pub fn never() -> Self {
        Self(Condition::Any(Vec::new()))
    }

    pub(super) fn fires(&self, reached: &impl Fn(Size) -> bool) -> bool {
        match &self.0 {
            Condition::AtLeast(size) => reached(*size),
            Condition::Any(triggers) => triggers.iter().any(|trigger| trigger.fires(reached)),
            Condition::All(triggers) => {
                !triggers.is_empty() && triggers.iter().all(|trigger| trigger.fires(reached))
            }
        }
    }

    pub(super) fn sizes(&self) -> Vec<Size> {
        match &self.0 {
            Condition::AtLeast(size) => vec![*size],
            Condition::Any(triggers) | Condition::All(triggers) => {
                triggers.iter().flat_map(Self::sizes).collect()
            }
        }
    }
}

impl From<Size> for Trigger {
    fn from(size: Size) -> Self {
        Self(Condition::AtLeast(size))
    }
}
