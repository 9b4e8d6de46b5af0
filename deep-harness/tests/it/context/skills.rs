use deep_harness::middleware::Skills;

use super::*;

fn skill(name: &str, description: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n{body}")
}

async fn prompt_with(skills: Skills) -> String {
    let model = saying("ok");
    Agent::builder(model.clone()).middleware(skills).build().unwrap().run(Agent::input("hi")).await.unwrap();
    system_of(&model)
}

#[tokio::test]
async fn a_later_source_wins_and_bodies_come_only_on_demand() {
    let (user, _) = backend_with(&[("/s/tea/SKILL.md", &skill("tea", "User's", "USER-BODY"))]).await;
    let (project, _) =
        backend_with(&[("/p/tea/SKILL.md", &skill("tea", "Project's", "BODY\n---\nMORE"))]).await;
    let skills = Skills::new().with_folders(user, ["/s"]).with_folders(project, ["/p", "/missing"]);
    assert_eq!(prompt_with(skills.clone().with_instructions("")).await, "- tea: Project's (/p/tea/SKILL.md)");

    let results =
        results_of(skills, "use_skill", &[json!({ "name": "tea" }), json!({ "name": "coffee" })]).await;
    assert!(results[0].text().contains("/p/tea") && results[0].text().ends_with("\n\nBODY\n---\nMORE"));
    assert!(results[1].error_code().is_some() && results[1].text().contains("- tea:"));
}

#[tokio::test]
async fn a_skill_inside_another_is_not_listed_but_can_be_read() {
    let (outer, inner) = (skill("outer", "Outer", ""), skill("inner", "Inner", "INNER-BODY"));
    let (backend, _) =
        backend_with(&[("/s/outer/SKILL.md", &outer), ("/s/outer/inner/SKILL.md", &inner)]).await;
    let skills = Skills::new().with_folders(backend, ["/s"]);
    assert!(!prompt_with(skills.clone()).await.contains("Inner"));
    let calls =
        ["inner/SKILL.md", "/s/outer/inner/SKILL.md"].map(|file| json!({ "name": "outer", "file": file }));
    let results = results_of(skills, "use_skill", &calls).await;
    assert!(results.len() == 2 && results.iter().all(|result| result.text().ends_with(&inner)));
}

#[cfg(all(unix, feature = "disk"))]
#[tokio::test]
async fn bundled_files_stay_within_the_folder_and_the_filter() {
    let root = tempfile::tempdir().unwrap();
    let backend = deep_harness::backend::DiskBackend::new(root.path()).unwrap();
    let backend = backend.allow(deep_harness::backend::Protected::EnvFiles);
    let files = Files::outside_run(backend.clone());
    files.write("/s/tea/SKILL.md", &skill("tea", "Tea", "")).await.unwrap();
    for path in ["/secret", "/s/tea/.env"] {
        files.write(path, "SECRET").await.unwrap();
    }
    for (target, link) in [("../../secret", "s/tea/out"), (".env", "s/tea/alias")] {
        std::os::unix::fs::symlink(target, root.path().join(link)).unwrap();
    }
    let skills = Skills::new().with_folders(backend, ["/s"]).with_file_filter(|path| path.name() != ".env");
    let calls = ["../../secret", "/secret", "out", ".env", "alias"]
        .map(|file| json!({ "name": "tea", "file": file }));
    let results = results_of(skills, "use_skill", &calls).await;
    assert!(results.len() == 5 && results.iter().all(|result| result.error_code().is_some()), "{results:?}");
}

#[tokio::test]
async fn a_long_body_comes_whole_in_parts_that_say_how_to_go_on() {
    let body: String = (0..14_000).map(|n| format!("<{n:05}> 你好世界\n")).collect();
    let (backend, _) = backend_with(&[("/s/big/SKILL.md", &skill("big", "Big", &body))]).await;
    let calls = [1, 2, 3, 4, 5, 6].map(|part| json!({ "name": "big", "part": part }));
    let results = results_of(Skills::new().with_folders(backend, ["/s"]), "use_skill", &calls).await;
    assert!(results[0].text().ends_with("[Part 1 of 5. Call again with `part` 2 for more.]"));
    assert!(results[5].error_code().is_some());
    let read = results.iter().map(Message::text).collect::<Vec<_>>().join("\n");
    assert!(read.lines().filter(|line| line.starts_with('<')).eq(body.lines()));
}

#[tokio::test]
async fn the_listing_keeps_to_its_budget_and_the_rest_can_be_searched() {
    let (backend, files) = backend_with(&[]).await;
    for n in 0..437 {
        let text = skill(&format!("s{n:03}"), &format!("{} topic{n}", "word ".repeat(60)), "");
        files.write(format!("/s/s{n:03}/SKILL.md"), &text).await.unwrap();
    }
    let skills = Skills::new().with_folders(backend, ["/s"]).with_instructions("");

    let shortened = prompt_with(skills.clone().with_budget(20_000)).await;
    assert!(deep_models::estimate_tokens(&shortened) <= 20_000 && shortened.lines().count() == 437);

    let partial = prompt_with(skills.clone()).await;
    let left_out = 437 - partial.matches("SKILL.md").count();
    assert!(
        deep_models::estimate_tokens(&partial) <= 8000 && partial.contains(&format!("\n{left_out} more"))
    );
    assert!(!partial.contains("s436"));
    let results =
        results_of(skills, "use_skill", &[json!({ "name": "topic436" }), json!({ "name": "s436" })]).await;
    assert!(results[0].text().contains("- s436:") && results[1].error_code().is_none());
}
