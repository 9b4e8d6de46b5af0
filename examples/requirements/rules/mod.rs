//! Plain rules over English and Chinese text. Offline they do the analysis; with a model they are its tools.
//!
//! The policy is an illustration, to be replaced by your own. It matches words, and does not understand them.

mod compliance;
mod functional;
mod performance;
mod reading;
mod security;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::reading::{OBLIGATION, facts, gaps, intent};
use crate::text::{Cues, Language, Phrase, sentences, split_label};

/// What a text is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Intent {
    #[default]
    Analysis,
    Lookup,
    SmallTalk,
}

/// What a requirement says.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Facts {
    pub actors: Vec<String>,
    pub actions: Vec<String>,
    pub constraints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    Low,
    Medium,
    High,
}

impl Severity {
    pub(crate) fn name(self) -> Phrase {
        match self {
            Self::Low => ["low", "低"],
            Self::Medium => ["medium", "中"],
            Self::High => ["high", "高"],
        }
    }
}

/// A risk in a requirement.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Finding {
    pub severity: Severity,
    pub risk: String,
    /// The words of the requirement that it rests on.
    #[serde(default)]
    pub quote: String,
    #[serde(default)]
    pub remedy: String,
}

/// A field of expertise, and its part of the policy.
pub(crate) struct Expert {
    pub name: &'static str,
    pub title: Phrase,
    pub concern: &'static str,
    /// The name under which a model calls [`Expert::check`].
    pub tool: &'static str,
    rules: &'static [Rule],
}

pub(crate) const FUNCTIONAL: &Expert = &functional::EXPERT;
pub(crate) const EXPERTS: [&Expert; 4] =
    [FUNCTIONAL, &security::EXPERT, &performance::EXPERT, &compliance::EXPERT];

/// A text that mentions everything in `when`, and nothing in `unless`, has this risk.
struct Rule {
    when: &'static [Cues],
    unless: Cues,
    severity: Severity,
    risk: Phrase,
    remedy: Phrase,
}

const LOGIN: Cues =
    Cues("login*|log in|logs in|logging in|sign in|signs in|sign-in|signing in|sso|authenticat*|登录|登陆");
const EXPORT: Cues = Cues("export*|download*|导出|下载");
const PAYMENT: Cues = Cues("pay|pays|payment*|refund*|checkout|charged|支付|付款|退款|扣款|转账");
const AUDIT_LOG: Cues = Cues("audit log*|audit trail*|审计日志|操作日志");
const PERSONAL_DATA: Cues = Cues(
    "personal data|personal information|phone number*|email address*|and address*|home address*|\
     shipping address*|passport*|date of birth|location|customer data|customer record*|\
     个人信息|手机号|身份证|住址|收货地址|和地址|位置|客户信息|客户资料",
);

impl Rule {
    fn applies_to(&self, text: &str) -> bool {
        self.when.iter().all(|cues| cues.occur_in(text))
    }
}

impl Expert {
    /// Whether the text touches this expert's field.
    pub(crate) fn is_concerned_with(&self, text: &str) -> bool {
        self.rules.iter().any(|rule| rule.applies_to(text))
    }

    /// The rules that the text breaks, each with the sentence that shows it best.
    pub(crate) fn check(&self, text: &str) -> Vec<Finding> {
        let (language, (_, text)) = (Language::of(text), split_label(text));
        let broken = self.rules.iter().filter(|rule| rule.applies_to(text) && !rule.unless.affirmed_in(text));
        let finding = |rule: &Rule| {
            let weight = |sentence: &&str| {
                let cues = rule.when.iter().map(|cues| cues.occur_in(sentence));
                (cues.collect::<Vec<_>>(), OBLIGATION.occur_in(sentence))
            };
            Some(Finding {
                severity: rule.severity,
                risk: language.pick(rule.risk).to_owned(),
                quote: sentences(text).into_iter().rev().max_by_key(weight)?.to_owned(),
                remedy: language.pick(rule.remedy).to_owned(),
            })
        };
        broken.filter_map(finding).collect()
    }
}

/// What the policy advises on the topics that `question` mentions.
pub(crate) fn look_up(question: &str) -> Vec<&'static str> {
    let rules = EXPERTS.iter().flat_map(|expert| expert.rules);
    let on_topic = rules.filter(|rule| rule.when.first().is_some_and(|topic| topic.occur_in(question)));
    on_topic.map(|rule| Language::of(question).pick(rule.remedy)).collect()
}
