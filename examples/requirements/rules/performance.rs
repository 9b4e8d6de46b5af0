//! The performance budget.

use super::{AUDIT_LOG, Expert, Rule, Severity};
use crate::text::Cues;

pub(super) const EXPERT: Expert = Expert {
    name: "performance",
    title: ["performance", "性能"],
    concern: "volume, latency, growth and availability",
    tool: "check_performance_budget",
    rules: &[
        Rule {
            when: &[Cues(
                "million*|billion*|000,000|000000|bulk|all records|all orders|万行|万条|百万|千万|\
                 亿|批量|全量",
            )],
            unless: Cues("stream*|chunk*|batches|paginat*|分批|分页|分片|流式"),
            severity: Severity::High,
            risk: [
                "Handling this much data at once can exhaust memory and slow the database.",
                "一次处理如此多的数据可能耗尽内存并拖慢数据库。",
            ],
            remedy: [
                "Stream large data in batches, away from the primary database.",
                "分批流式处理，并避开主库。",
            ],
        },
        Rule {
            when: &[Cues("export*|reports|导出|报表")],
            unless: Cues("concurren*|at a time|quota*|并发|配额|同时"),
            severity: Severity::Medium,
            risk: ["Several heavy jobs at once can starve other work.", "多个重任务同时运行会挤占其他业务。"],
            remedy: [
                "Cap the exports and reports that run at once, and queue the rest.",
                "限制同时运行的导出和报表任务数，其余排队。",
            ],
        },
        Rule {
            when: &[Cues("search*|filter*|query|queries|搜索|查询|筛选|检索")],
            unless: Cues("index*|paginat*|per page|索引|分页"),
            severity: Severity::Low,
            risk: ["Searches will slow down as the data grows.", "数据增长后查询会变慢。"],
            remedy: [
                "Index the searched fields, and page the results.",
                "为查询字段建立索引，并对结果分页。",
            ],
        },
        Rule {
            when: &[Cues("fast|quick*|real-time|real time|realtime|instant*|responsive|快速|实时|流畅|尽快")],
            unless: Cues("ms|millisecond*|second|seconds|p95|p99|秒"),
            severity: Severity::Medium,
            risk: ["Speed is asked for, with no figure to test.", "要求速度快，但没有可测试的指标。"],
            remedy: [
                "State a latency, a percentile and the load at which they hold.",
                "给出响应时间、分位数及对应的负载。",
            ],
        },
        Rule {
            when: &[AUDIT_LOG, Cues("every|each|all|每|所有|全部")],
            unless: Cues("archiv*|partition*|归档|分区"),
            severity: Severity::Medium,
            risk: [
                "Logging every action adds a write to each, and the log grows quickly.",
                "每次操作都多一次写入，日志增长很快。",
            ],
            remedy: [
                "Estimate the daily volume of the log, partition it by date, and archive old parts.",
                "估算日志的日增量，按日期分区并归档。",
            ],
        },
        Rule {
            when: &[Cues("concurrent*|simultaneous*|peak|per second|qps|tps|并发|高峰|秒杀|每秒")],
            unless: Cues("load test*|shed*|rate limit*|压测|压力测试|限流"),
            severity: Severity::Medium,
            risk: ["Nothing says what happens above the expected load.", "未说明超出预期负载时的表现。"],
            remedy: ["Load-test at the peak, and shed what exceeds it.", "按峰值压测，超出部分限流。"],
        },
        Rule {
            when: &[Cues("uptime|availability|24/7|可用性|高可用|全天候")],
            unless: Cues("failover|redundan*|replica*|故障转移|冗余|容灾|主备"),
            severity: Severity::Medium,
            risk: ["The availability goal has no means behind it.", "可用性目标缺少保障手段。"],
            remedy: [
                "Plan for failover, and say how downtime is measured.",
                "设计故障转移方案，并明确停机时间的统计口径。",
            ],
        },
    ],
};
