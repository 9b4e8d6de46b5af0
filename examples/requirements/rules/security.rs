//! The security policy.

use super::{AUDIT_LOG, EXPORT, Expert, LOGIN, Rule, Severity};
use crate::text::Cues;

pub(super) const EXPERT: Expert = Expert {
    name: "security",
    title: ["security", "安全"],
    concern: "identity, access, secrets and abuse",
    tool: "check_security_policy",
    rules: &[
        Rule {
            when: &[Cues("qr|二维码|扫码"), LOGIN],
            unless: Cues("expir*|single-use|one-time|过期|有效期|一次性|失效"),
            severity: Severity::High,
            risk: [
                "A login code that never expires can be replayed or relayed to a victim.",
                "登录二维码没有有效期，可能被重放或用于钓鱼。",
            ],
            remedy: [
                "Make each code single-use, expire it within two minutes, and confirm on the phone.",
                "二维码一次有效、两分钟内过期，并在手机端确认。",
            ],
        },
        Rule {
            when: &[LOGIN],
            unless: Cues("session*|log out|logout|sign out|会话|退出|登出"),
            severity: Severity::Medium,
            risk: ["Nothing says when a session ends.", "未说明会话何时结束。"],
            remedy: [
                "Limit the life of a session, and revoke it when its account is closed.",
                "限制会话时长，账号停用时立即吊销。",
            ],
        },
        Rule {
            when: &[Cues("password*|密码|口令")],
            unless: Cues("hash*|argon*|bcrypt|scrypt|哈希|散列"),
            severity: Severity::High,
            risk: ["Nothing requires passwords to be stored safely.", "未要求安全地存储密码。"],
            remedy: [
                "Store passwords only as salted, slow hashes, and never send or log them.",
                "密码只保存加盐慢哈希，不得发送或写入日志。",
            ],
        },
        Rule {
            when: &[Cues("password*|verification code*|otp|密码|验证码")],
            unless: Cues("rate limit*|attempts|lockout|locked|throttl*|限流|次数|锁定"),
            severity: Severity::Medium,
            risk: ["Passwords or codes can be guessed without limit.", "密码或验证码可被无限次尝试。"],
            remedy: ["Limit failed attempts for each account and address.", "按账号和来源限制失败次数。"],
        },
        Rule {
            when: &[EXPORT],
            unless: Cues("permission*|role*|authoriz*|authoris*|their own|权限|角色|授权|本人|自己的"),
            severity: Severity::High,
            risk: [
                "Data can be taken out with no stated check of who may see it.",
                "取走数据前未要求校验权限。",
            ],
            remedy: [
                "Check permission for the rows asked for, and again at download.",
                "按数据范围校验权限，下载时再次校验。",
            ],
        },
        Rule {
            when: &[
                Cues("link|links|url|urls|链接"),
                Cues("download*|share*|sharing|reset*|invit*|下载|分享|重置|邀请"),
            ],
            unless: Cues("expir*|signed|过期|有效期|签名|失效"),
            severity: Severity::Medium,
            risk: ["Whoever gets hold of the link can use it for ever.", "任何拿到链接的人都能永久使用。"],
            remedy: [
                "Sign each link, tie it to its recipient, and let it expire.",
                "链接须签名、绑定接收人并设置有效期。",
            ],
        },
        Rule {
            when: &[Cues("upload*|attachment*|上传|附件")],
            unless: Cues("file type*|virus*|malware|文件类型|病毒|白名单"),
            severity: Severity::Medium,
            risk: [
                "An uploaded file can carry malware or fill the disk.",
                "上传的文件可能携带恶意内容或占满存储。",
            ],
            remedy: [
                "Limit the type and size of uploads, and scan them.",
                "限制上传文件的类型和大小，并做病毒扫描。",
            ],
        },
        Rule {
            when: &[AUDIT_LOG],
            unless: Cues("append-only|immutable|tamper*|防篡改|不可篡改|不可修改|只追加"),
            severity: Severity::High,
            risk: ["Those whom the log watches may be able to change it.", "被审计的人可能篡改日志。"],
            remedy: [
                "Keep the audit log append-only, out of administrators' reach.",
                "审计日志只追加，并存放在管理员无法修改的位置。",
            ],
        },
        Rule {
            when: &[Cues("admin|admins|administrator*|superuser*|管理员")],
            unless: Cues("mfa|2fa|two-factor|multi-factor|least privilege|双因素|多因素|最小权限"),
            severity: Severity::Medium,
            risk: ["One stolen admin account gives full control.", "一个管理员账号被盗即可控制全局。"],
            remedy: [
                "Require a second factor for admins, and give each the least privilege.",
                "管理员启用多因素认证，并遵循最小权限。",
            ],
        },
        Rule {
            when: &[Cues("api|apis|endpoint*|webhook*|接口")],
            unless: Cues("authenticat*|token*|oauth*|api key*|signature*|signed|鉴权|认证|令牌|签名"),
            severity: Severity::High,
            risk: ["The interface does not say who may call it.", "接口未说明调用方如何鉴权。"],
            remedy: [
                "Authenticate each API call, and limit the rate for each caller.",
                "每次接口调用都须鉴权，并按调用方限流。",
            ],
        },
        Rule {
            when: &[Cues(
                "in plain text|in plaintext|unencrypted|not encrypted|without encryption|明文|不加密",
            )],
            unless: Cues("never|must not|shall not|不得|禁止|不能"),
            severity: Severity::High,
            risk: ["Sensitive data is left readable.", "敏感数据以明文存在。"],
            remedy: ["Encrypt sensitive data in transit and at rest.", "敏感数据在传输和存储时都须加密。"],
        },
        Rule {
            when: &[Cues("anyone can|anonymous*|without log*|without sign*|任何人|匿名|无需登录|免登录")],
            unless: Cues("public|must not|shall not|cannot|公开|不得|禁止|不能"),
            severity: Severity::High,
            risk: ["It is open to people whom nobody has identified.", "未经身份验证的人也能使用。"],
            remedy: [
                "Allow anonymous access only to public data, and limit its rate.",
                "匿名访问仅限公开数据，并做限流。",
            ],
        },
    ],
};
