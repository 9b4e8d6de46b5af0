//! Rules for personal and regulated data.

use super::{EXPORT, Expert, PERSONAL_DATA, Rule, Severity};
use crate::text::Cues;

pub(super) const EXPERT: Expert = Expert {
    name: "compliance",
    title: ["compliance", "合规"],
    concern: "personal data, consent, retention and regulated data",
    tool: "check_compliance_rules",
    rules: &[
        Rule {
            when: &[PERSONAL_DATA],
            unless: Cues("consent*|lawful basis|legal basis|privacy notice|同意|隐私政策|告知"),
            severity: Severity::Medium,
            risk: [
                "Personal data is used with no stated purpose or legal basis.",
                "使用个人信息，但未说明目的和合法依据。",
            ],
            remedy: [
                "Record why each personal field is needed, tell the people concerned, and drop the rest.",
                "说明每项个人信息的用途并告知本人，非必要不收集。",
            ],
        },
        Rule {
            when: &[PERSONAL_DATA, EXPORT],
            unless: Cues("mask*|redact*|anonymi*|pseudonym*|脱敏|匿名"),
            severity: Severity::High,
            risk: ["Personal data leaves the system unmasked.", "个人信息未经脱敏即离开系统。"],
            remedy: [
                "Mask personal fields in exports by default, and record who exported what.",
                "导出时默认脱敏，并记录导出人和导出范围。",
            ],
        },
        Rule {
            when: &[Cues("logs|audit log*|audit trail*|history|recording*|backup*|日志|历史记录|录音|备份")],
            unless: Cues("retain*|retention|kept for|keep for|deleted after|保留|留存|保存期"),
            severity: Severity::Medium,
            risk: ["Records are kept with no retention period.", "记录没有保留期限。"],
            remedy: [
                "Set a retention period for records, and delete them when it ends.",
                "规定记录的保留期限，到期删除。",
            ],
        },
        Rule {
            when: &[
                Cues("old and new|before and after|request bod*|修改前后|变更前后|请求体"),
                Cues("log|logs|logged|日志"),
            ],
            unless: Cues("mask*|redact*|脱敏"),
            severity: Severity::Medium,
            risk: [
                "Logged values will copy secrets and personal data into the log.",
                "记录字段值会把密钥和个人信息写入日志。",
            ],
            remedy: ["Mask sensitive fields before they are logged.", "敏感字段脱敏后再写入日志。"],
        },
        Rule {
            when: &[Cues("credit card*|card number*|debit card*|card details|cvv|信用卡|银行卡|卡号")],
            unless: Cues("pci|tokeni*|令牌化"),
            severity: Severity::High,
            risk: ["Handling card data brings the system under PCI DSS.", "处理银行卡数据须满足 PCI DSS。"],
            remedy: [
                "Leave card data with the payment provider, and keep only its token.",
                "卡数据交由支付机构保管，系统只保存令牌。",
            ],
        },
        Rule {
            when: &[Cues(
                "medical|patient*|health record*|biometric*|fingerprint*|face recognition|children|\
                 minors|病历|患者|人脸|指纹|儿童|未成年",
            )],
            unless: Cues("consent*|impact assessment|同意|影响评估"),
            severity: Severity::High,
            risk: [
                "Health, biometric and children's data have stricter legal conditions.",
                "健康、生物特征和未成年人信息有更严格的法律要求。",
            ],
            remedy: [
                "Assess the privacy impact, and establish consent or another legal basis first.",
                "先做个人信息保护影响评估，并取得单独同意。",
            ],
        },
        Rule {
            when: &[Cues("marketing|newsletter*|promotion*|营销|推广|促销")],
            unless: Cues("opt out|opt-out|opt in|opt-in|unsubscrib*|consent*|退订|同意"),
            severity: Severity::Medium,
            risk: ["People cannot refuse the marketing.", "用户无法拒收营销信息。"],
            remedy: [
                "Send marketing only to those who agreed, with a way to unsubscribe.",
                "只向已同意的用户发送，并提供退订方式。",
            ],
        },
        Rule {
            when: &[Cues("overseas|cross-border|abroad|跨境|境外|海外")],
            unless: Cues("residency|contractual clauses|出境评估|标准合同"),
            severity: Severity::Medium,
            risk: [
                "Data may cross a border without the required safeguards.",
                "数据可能在缺少保障措施的情况下出境。",
            ],
            remedy: [
                "Say where the data is stored, and on what legal basis it is transferred.",
                "明确数据存放地和出境的合法依据。",
            ],
        },
    ],
};
