//! Cases that requirements tend to forget.

use super::{Expert, PAYMENT, Rule, Severity};
use crate::text::Cues;

pub(super) const EXPERT: Expert = Expert {
    name: "functional",
    title: ["functional", "功能"],
    concern: "missing cases, unclear behaviour and what cannot be tested",
    tool: "check_completeness",
    rules: &[
        Rule {
            when: &[Cues(
                "messenger|third-party|third party|external|gateway|webhook*|integrat*|第三方|外部|\
                 通讯软件|微信|钉钉|飞书|网关|对接",
            )],
            unless: Cues("fallback|fall back|falls back|unavailable|outage|备用|降级|不可用"),
            severity: Severity::Medium,
            risk: [
                "It depends on another service, with no plan for an outage.",
                "依赖外部服务，但未说明其不可用时怎么办。",
            ],
            remedy: [
                "Name a fallback, and what users see while the other service is down.",
                "给出备用方案，并说明外部服务故障期间用户看到什么。",
            ],
        },
        Rule {
            when: &[Cues("asynchronous*|async|in the background|queue*|异步|队列|后台任务")],
            unless: Cues("progress|status|cancel*|进度|状态|取消"),
            severity: Severity::Medium,
            risk: [
                "Nobody can tell a slow background job from a dead one.",
                "无法区分后台任务是运行缓慢还是已经中断。",
            ],
            remedy: [
                "Show each job's status, and let its owner cancel or retry it.",
                "展示任务状态，并允许发起人取消或重试。",
            ],
        },
        Rule {
            when: &[Cues("delete*|deleting|erase*|purge*|删除|清空")],
            unless: Cues("confirm*|undo|restor*|recover*|确认|撤销|恢复|回收站"),
            severity: Severity::Medium,
            risk: ["A deletion by mistake cannot be taken back.", "误删后无法挽回。"],
            remedy: [
                "Ask for confirmation, and keep deleted data restorable for a stated time.",
                "删除前二次确认，并在规定期限内可恢复。",
            ],
        },
        Rule {
            when: &[PAYMENT],
            unless: Cues("idempoten*|duplicate*|twice|幂等|重复"),
            severity: Severity::High,
            risk: ["A repeated request could move money twice.", "重复请求可能导致重复扣款或退款。"],
            remedy: [
                "Give each payment or refund an idempotency key, and reconcile daily.",
                "为每笔支付或退款设置幂等键，并每日对账。",
            ],
        },
        Rule {
            when: &[Cues("notif*|by email|by sms|remind*|alert*|通知|提醒|邮件发送|短信")],
            unless: Cues("resend*|resent|retry|retries|inbox|重发|重试|站内信"),
            severity: Severity::Low,
            risk: ["A message that never arrives goes unnoticed.", "消息未送达时无人察觉。"],
            remedy: [
                "Retry failed messages, and show the same news in the product.",
                "发送失败时重试，并在产品内同步展示。",
            ],
        },
        Rule {
            when: &[Cues("import|imports|imported|importing|导入")],
            unless: Cues("validat*|invalid|duplicate*|校验|重复"),
            severity: Severity::Medium,
            risk: [
                "Bad or repeated rows could leave an import half done.",
                "错误或重复的数据可能使导入只完成一半。",
            ],
            remedy: [
                "Validate the whole file first, and report each refused row.",
                "先校验整个文件，并逐行报告被拒绝的原因。",
            ],
        },
        Rule {
            when: &[Cues("sync|syncs|synchroniz*|synchronis*|offline|collaborat*|同步|离线|协同")],
            unless: Cues("conflict*|merge*|冲突|合并"),
            severity: Severity::Medium,
            risk: [
                "Two changes to the same data can overwrite each other.",
                "对同一数据的两次修改可能互相覆盖。",
            ],
            remedy: [
                "Say which change wins a conflict, and tell the other author.",
                "规定冲突时以哪次修改为准，并告知另一方。",
            ],
        },
        Rule {
            when: &[Cues("book|books|booking*|reserv*|inventory|stock|预约|预订|库存")],
            unless: Cues("double*|oversell*|oversold|conflict*|lock*|超卖|冲突|锁定"),
            severity: Severity::Medium,
            risk: [
                "Two people could claim the last slot or item at once.",
                "两人可能同时占用最后一个名额或库存。",
            ],
            remedy: [
                "Claim it atomically, and say what the second person sees.",
                "以原子操作占用，并说明后到者看到什么。",
            ],
        },
        Rule {
            when: &[Cues("schedul*|daily|nightly|weekly|midnight|定时|每天|每日|每周")],
            unless: Cues("time zone*|timezone*|utc|时区|北京时间"),
            severity: Severity::Low,
            risk: ["The schedule has no time zone.", "定时规则未指明时区。"],
            remedy: [
                "Name the time zone, and say whether a missed run is made up.",
                "指明时区，并说明错过的任务是否补跑。",
            ],
        },
    ],
};
