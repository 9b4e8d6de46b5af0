//! `[users]`: who may call the server, and how much.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deep_harness::middleware::{Allowance, Budget, Middleware, Setup, UserBudget};
use deep_harness::{Meter, async_trait};
use deep_models::{ChatModel, TokenUsage};
use graph_core::{Caller, Context, NodeResult, Store};
use graph_server::{Credentials, Denied, Jwt, Server};
use ring::digest::{SHA256, digest};
use serde::Deserialize;

use super::number::Amount;
use super::{Configure, Settings};
use crate::env;
use crate::exit::{Failure, Result};
use crate::flags::parse_age;

const LEAST_KEY_BYTES: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct Users {
    keys: Vec<Key>,
    jwt: Option<Tokens>,
    blocked: Vec<String>,
    requests_per_minute: Option<NonZeroU64>,
    runs_per_hour: Option<NonZeroU64>,
    budget: Option<Spend>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { id = "ada", key_env = "ADA_API_KEY" }"#)]
struct Key {
    id: String,
    key_env: Option<String>,
    sha256: Option<String>,
    #[serde(default)]
    admin: bool,
    #[serde(default)]
    roles: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Tokens {
    jwks_url: Option<String>,
    secret_env: Option<String>,
    issuer: Option<String>,
    audience: Option<String>,
    id_claim: Option<String>,
    roles_claim: Option<String>,
    admin_role: Option<String>,
    details: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { cost = 5, per = "1day" }"#)]
struct Spend {
    calls: Option<u64>,
    tokens: Option<u64>,
    cost: Option<Amount>,
    per: Period,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Period(Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let period = parse_age(&text).ok().filter(|period| *period >= Duration::from_secs(1));
        period.map(Self).ok_or_else(|| r#"give a time such as "1h", "1day" or "30days""#.to_owned())
    }
}

/// The users of a server.
pub(crate) struct Callers {
    /// By the SHA-256 of the key, so that the time of a lookup tells nothing of any key.
    keys: HashMap<String, Caller>,
    jwt: Option<Jwt>,
    blocked: HashSet<String>,
    pub has_private_snapshots: bool,
    requests_per_minute: Option<NonZeroU64>,
    runs_per_hour: Option<NonZeroU64>,
}

impl Settings {
    /// `None` without `[users]`. It reads their keys, and starts nothing.
    pub(crate) fn callers(&self) -> Result<Option<Callers>> {
        let Some(users) = &self.config.users else { return Ok(None) };
        if !self.is_named {
            self.check_consent()?;
        }
        let file = self.host.settings[0].display();
        users
            .callers(self.has_private_snapshots())
            .map(Some)
            .map_err(|why| Failure::usage(format!("{file}: [users]: {}", why.message)))
    }
}

impl Users {
    fn callers(&self, has_private_snapshots: bool) -> Result<Callers> {
        if self.keys.is_empty() && self.jwt.is_none() {
            return Err(Failure::usage("nobody could sign in; add [[users.keys]] or [users.jwt]"));
        }
        let mut keys = HashMap::new();
        for key in &self.keys {
            let mut caller = Caller::new(&key.id).set(&key.roles, Caller::with_role);
            caller.is_admin = key.admin;
            if let Some(other) = keys.insert(key.digest()?, caller) {
                let why = format!("{:?} and {:?} have the same key; give each its own", other.id, key.id);
                return Err(Failure::usage(why));
            }
        }
        if env::read(|var| var(env::API_KEY))?.is_some_and(|key| keys.contains_key(&sha256(&key))) {
            let why =
                format!("a user has the key in {}, which reaches everything; give another", env::API_KEY);
            return Err(Failure::usage(why));
        }
        let jwt = self.jwt.as_ref().map(Tokens::build).transpose()?;
        Ok(Callers {
            keys,
            jwt,
            blocked: self.blocked.iter().cloned().collect(),
            has_private_snapshots,
            requests_per_minute: self.requests_per_minute,
            runs_per_hour: self.runs_per_hour,
        })
    }

    /// `database` is set later, since the agent is built before the database is opened.
    pub(super) fn budget(
        &self,
        prices: Budget,
        database: &Arc<OnceLock<Arc<dyn Store>>>,
    ) -> Option<LateBudget> {
        let Spend { calls, tokens, cost, per } = *self.budget.as_ref()?;
        let allowance = Allowance::new()
            .set(calls, Allowance::with_calls)
            .set(tokens, Allowance::with_tokens)
            .set(cost.map(|cost| cost.0), Allowance::with_cost);
        Some(LateBudget { allowance, period: per.0, prices, database: database.clone() })
    }
}

impl Key {
    fn digest(&self) -> Result<String> {
        let wrong = |why: &str| Failure::usage(format!("the key of {:?} {why}", self.id));
        if !(1..=256).contains(&self.id.len()) || self.id.contains(char::is_control) {
            return Err(wrong("needs an `id` of 1 to 256 bytes, with no control character"));
        }
        match (&self.key_env, &self.sha256) {
            (Some(variable), None) => {
                let key = secret_in(variable)?;
                let is_sound =
                    key.len() >= LEAST_KEY_BYTES && key.bytes().all(|byte| byte.is_ascii_graphic());
                let why = format!("must be at least {LEAST_KEY_BYTES} characters of ASCII, without spaces");
                is_sound.then(|| sha256(&key)).ok_or_else(|| wrong(&why))
            }
            // The digest of nothing is what a script gives if its variable was not set.
            (None, Some(hex)) if hex.eq_ignore_ascii_case(&sha256("")) => {
                Err(wrong("is empty; make another"))
            }
            (None, Some(hex)) if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(hex.to_ascii_lowercase())
            }
            (None, Some(_)) => Err(wrong("needs a `sha256` of 64 hexadecimal digits")),
            _ => Err(wrong("needs either `key_env` or `sha256`")),
        }
    }
}

impl Tokens {
    fn build(&self) -> Result<Jwt> {
        let jwt = match (&self.jwks_url, &self.secret_env) {
            (Some(url), None) => Jwt::jwks(url)?,
            (None, Some(variable)) => Jwt::secret(secret_in(variable)?)?,
            _ => return Err(Failure::usage("`jwt` needs either `jwks_url` or `secret_env`")),
        };
        Ok(jwt
            .set(&self.issuer, Jwt::issuer)
            .set(&self.audience, Jwt::audience)
            .set(&self.id_claim, Jwt::id_claim)
            .set(&self.roles_claim, Jwt::roles_claim)
            .set(&self.admin_role, Jwt::admin_role)
            .set(&self.details, Jwt::detail))
    }
}

fn secret_in(variable: &str) -> Result<String> {
    // It may be the secret itself, put here by mistake, and so is not shown.
    let is_name = variable.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    let shown = if is_name { variable } else { "the variable that `key_env` or `secret_env` names" };
    let unset =
        || Failure::usage(format!("{shown} is not set; set it in the environment or in {}", env::FILE_NAME));
    env::read(|var| var(variable))?.filter(|secret| !secret.is_empty()).ok_or_else(unset)
}

fn sha256(key: &str) -> String {
    digest(&SHA256, key.as_bytes())
        .as_ref()
        .iter()
        .fold(String::new(), |hex, byte| hex + &format!("{byte:02x}"))
}

impl Callers {
    /// The limits need a database that can be written, so they are apart from [`admit_to`](Self::admit_to).
    pub(crate) fn limit(&self, server: Server) -> Server {
        let (minute, hour) = (Duration::from_secs(60), Duration::from_secs(3600));
        server
            .set(self.requests_per_minute, |server, count| server.max_user_requests(count.get(), minute))
            .set(self.runs_per_hour, |server, count| server.max_user_runs(count.get(), hour))
    }

    pub(crate) fn admit_to(self, server: Server) -> Server {
        let callers = Arc::new(self);
        let confirming = callers.clone();
        server
            .authenticate(move |request| callers.clone().identify(request))
            .confirm_callers(move |saved| std::future::ready(confirming.confirm(saved)))
    }

    async fn identify(self: Arc<Self>, request: Credentials) -> Result<Caller, Denied> {
        let by_key = request.tokens().iter().find_map(|token| self.keys.get(&sha256(token))).cloned();
        let caller = match (by_key, &self.jwt) {
            (Some(caller), _) => caller,
            (None, Some(jwt)) => jwt.caller(&request).await?,
            (None, None) => return Err(Denied::missing()),
        };
        self.unless_blocked(caller)
    }

    /// Leaves a saved caller no more than their keys give now. Only its issuer knows of a token's user.
    fn confirm(&self, mut saved: Caller) -> Result<Caller, Denied> {
        if self.jwt.is_none() {
            let keys: Vec<_> = self.keys.values().filter(|key| key.id == saved.id).collect();
            if keys.is_empty() {
                return Err(Denied::forbidden("the user has no key any more"));
            }
            saved.is_admin &= keys.iter().any(|key| key.is_admin);
            saved.roles.retain(|role| keys.iter().any(|key| key.has_role(role)));
        }
        self.unless_blocked(saved)
    }

    fn unless_blocked(&self, caller: Caller) -> Result<Caller, Denied> {
        if self.blocked.contains(&caller.id) {
            return Err(Denied::forbidden("the user is blocked; ask the server's administrator"));
        }
        Ok(caller)
    }
}

/// A [`UserBudget`] on a database that is not open yet.
#[derive(Clone)]
pub(super) struct LateBudget {
    allowance: Allowance,
    period: Duration,
    prices: Budget,
    database: Arc<OnceLock<Arc<dyn Store>>>,
}

impl LateBudget {
    fn opened(&self) -> Option<UserBudget> {
        Some(UserBudget::new(self.database.get()?.clone(), self.allowance, self.period, self.prices.clone()))
    }
}

impl Middleware for LateBudget {
    fn name(&self) -> &str {
        "user_budget"
    }

    fn setup(&self, setup: &mut Setup) {
        setup.meter(Arc::new(self.clone()));
    }
}

#[async_trait]
impl Meter for LateBudget {
    async fn admit(&self, context: &Context, model: &dyn ChatModel) -> NodeResult<()> {
        if context.caller().is_none() {
            return Ok(());
        }
        let budget = self.opened().ok_or("the users' budget has no database")?;
        Meter::admit(&budget, context, model).await
    }

    fn charge_broken_off(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {
        if let Some(budget) = self.opened() {
            budget.charge_broken_off(context, model, usage);
        }
    }

    async fn charge(&self, context: &Context, model: &dyn ChatModel, usage: TokenUsage) {
        if let Some(budget) = self.opened() {
            budget.charge(context, model, usage).await;
        }
    }
}
