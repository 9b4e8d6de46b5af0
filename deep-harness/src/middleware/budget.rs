//! A budget as a middleware.

use std::sync::Arc;

use super::{Budget, Middleware, Setup, UserBudget};

impl Middleware for Budget {
    fn name(&self) -> &str {
        "budget"
    }

    // It has no hooks, since those would see only this agent's own turns.
    fn setup(&self, setup: &mut Setup) {
        setup.attach(self.clone());
        setup.mistakes(self.mistakes());
    }
}

impl Middleware for UserBudget {
    fn name(&self) -> &str {
        "user_budget"
    }

    fn setup(&self, setup: &mut Setup) {
        setup.meter(Arc::new(self.clone()));
        setup.mistakes(self.mistakes());
    }
}
