//! What a text is, what it says, and what it leaves out.

use super::{Facts, Intent};
use crate::text::{self, Cues, Language, clauses, clip, sentences, split_label};

/// The words before what has to be done.
pub(crate) const OBLIGATION: Cues = Cues(
    "must|shall|should|can|cannot|may|will|need to|needs to|has to|have to|want|wants|\
     must be able to|shall be able to|should be able to|\
     必须|必须能够|应当|应该|应能|应在|应支持|应提供|应尽量|\
     系统应|平台应|用户应|需要|须|可以|能够|支持|允许|不得|禁止|希望",
);
const ACTORS: Cues = Cues(
    "user|users|admin|admins|administrator*|operator*|employee*|customer|customers|auditor*|manager*|guest*|\
     visitor*|member|members|staff|developer*|merchant*|seller*|buyer*|driver*|patient*|doctor*|nurse*|\
     student*|teacher*|system|用户|管理员|运营人员|员工|客户|顾客|审计员|经理|访客|会员|商家|买家|卖家|司机|\
     患者|医生|护士|学生|教师|客服|财务|系统",
);
const LIMITS: Cues = Cues(
    "only|at least|at most|no more than|never|must not|shall not|仅|只能|只有|至少|最多|不超过|不得|禁止|百万|千万",
);
const FAILURE: Cues = Cues(
    "fail*|error*|invalid|reject*|timeout*|times out|retry|retries|otherwise|失败|错误|异常|超时|重试|否则",
);
const VAGUE: Cues = Cues(
    "fast|quick*|easy|easily|simple|user-friendly|intuitive|appropriate*|reasonabl*|efficient*|scalable|\
     robust|seamless*|soon|large|many|etc|tbd|as needed|快速|尽快|及时|友好|方便|简单|适当|合理|高效|大量|等等|待定",
);
const GREETINGS: Cues = Cues(
    "hello|hi|hey|thanks|thank you|good morning|how are you|bye|regards|你好|您好|大家好|谢谢|早上好|再见|辛苦了",
);
const QUESTION_WORDS: Cues = Cues("what|which|where|who|how|什么|哪些|如何|怎么|怎样");

pub(crate) fn intent(text: &str) -> Intent {
    let (_, text) = split_label(text);
    let is_question = text.trim_end().ends_with(['?', '？']) && QUESTION_WORDS.occur_in(text);
    let is_pleasantry = |clause: &&str| GREETINGS.find(clause).first().is_some_and(|at| at.start == 0);
    let mut matter = clauses(text);
    matter.retain(|clause| !is_pleasantry(clause) || clause.len() > 32 || OBLIGATION.occur_in(clause));
    match matter.as_slice() {
        [] if GREETINGS.occur_in(text) => Intent::SmallTalk,
        [_, ..] if is_question && sentences(text).iter().filter(|one| !is_pleasantry(one)).count() <= 1 => {
            Intent::Lookup
        }
        _ => Intent::Analysis,
    }
}

pub(crate) fn facts(text: &str) -> Facts {
    let (_, text) = split_label(text);
    let clauses = clauses(text);
    let named = ACTORS.find(text).into_iter().map(|at| &text[at]);
    let in_stories =
        clauses.iter().filter_map(|clause| clause.strip_prefix("As a ").or(clause.strip_prefix("As an ")));
    let actors =
        in_stories.chain(named).map(|actor| clip(actor, 40).to_lowercase().trim_end_matches('s').into());

    // "The system sends a reminder" is as much an action as "it must send one". A title is neither.
    let body =
        text.split_once('\n').filter(|(title, _)| !OBLIGATION.occur_in(title)).map_or(text, |(_, body)| body);
    let opens_with_actor =
        |clause: &str| ACTORS.find(clause).first().is_some_and(|at| at.start <= "The ".len());
    let is_action = |clause: &&str| OBLIGATION.occur_in(clause) || opens_with_actor(clause);
    let is_constraint = |clause: &&str| has_number(clause) || LIMITS.occur_in(clause);
    Facts {
        actors: distinct(actors),
        actions: distinct(text::clauses(body).into_iter().filter(is_action).map(|clause| clip(clause, 120))),
        constraints: distinct(
            clauses.into_iter().filter(is_constraint).map(|clause| clip(limit(clause), 120)),
        ),
    }
}

/// A clause from its limit on, as in "within 10 minutes", or else the whole of it.
fn limit(clause: &str) -> &str {
    let opening = Cues("within|up to|at least|at most|no more than|最多|至少|不超过").find(clause);
    opening
        .first()
        .filter(|at| has_number(&clause[at.start..]) && !has_number(&clause[..at.start]))
        .map_or(clause, |at| &clause[at.start..])
}

/// The questions that the text leaves open.
pub(crate) fn gaps(text: &str, facts: &Facts) -> Vec<String> {
    let (language, (_, text)) = (Language::of(text), split_label(text));
    let checks = [
        (facts.actors.is_empty(), ["Who does this, or for whom is it done?", "由谁操作，或为谁提供？"]),
        (
            facts.actions.is_empty(),
            ["What exactly must happen, and is it mandatory?", "具体要做什么，是否必须实现？"],
        ),
        (
            facts.constraints.is_empty(),
            ["Which measurable limit shows that it is met?", "用什么可度量的指标验收？"],
        ),
        (!FAILURE.occur_in(text), ["What happens when it fails?", "失败时如何处理？"]),
    ];
    let missing = checks.into_iter().filter(|(is_missing, _)| *is_missing);
    let vague = VAGUE.find(text).into_iter().map(|at| &text[at]).map(|word| {
        language
            .pick([format!("What exactly does “{word}” mean here?"), format!("“{word}”的具体标准是什么？")])
    });
    distinct(missing.map(|(_, question)| language.pick(question).to_owned()).chain(vague))
}

/// A quantity, and not the digit in a name such as `S3` or `REQ-2`.
fn has_number(clause: &str) -> bool {
    let mut words = clause.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.any(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}

/// The first few that differ.
fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    for item in items {
        if kept.len() < 8 && !item.is_empty() && !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
