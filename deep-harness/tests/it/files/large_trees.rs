//! A grep of enough files for several threads to share.

use deep_harness::backend::{Files, Grep, GrepMode, Partial, Search, VirtualPath};

use super::Workspace;

#[tokio::test]
async fn any_limit_gives_the_matches_nearest_to_the_root() {
    let in_folder = |folder: &'static str| (0..300).map(move |number| format!("{folder}{number:03}"));
    let walked: Vec<_> = ["", "a/", "z/", "a/deep/"].into_iter().flat_map(in_folder).collect();
    // Some end beyond the first read.
    let texts = ["hay\n".to_owned(), "needle\nneedle\n".to_owned(), "hay\n".repeat(3000) + "needle\nneedle"];
    let files: Vec<_> =
        walked.iter().map(String::as_str).zip(texts.iter().map(String::as_str).cycle()).collect();
    let matching: Vec<_> =
        files.iter().filter(|(_, text)| text.contains("needle")).map(|(path, _)| *path).collect();
    let workspace =
        Workspace::with(&[&files[..], &[("z/hidden", "needle"), ("z/binary", "needle\0")]].concat());
    let backend = Files::outside_run(workspace.backend().hide(workspace.path("z/hidden")));

    for (mode, per_file) in [(GrepMode::Files, 1), (GrepMode::Count, 1), (GrepMode::Lines, 2)] {
        let (grep, all) = (Grep::literal("needle").unwrap().with_mode(mode), matching.len() * per_file);
        for limit in [1, 42, 43, 501, all - 1, all, usize::MAX] {
            let found = backend.grep(&Search::under(VirtualPath::root()).limit(limit), &grep).await.unwrap();
            let mut expected: Vec<_> = matching.iter().copied().take(limit.div_ceil(per_file)).collect();
            expected.sort_unstable();
            let paths: Vec<_> = found.items.iter().map(|file| &file.path.as_str()[1..]).collect();
            assert_eq!(paths, expected, "{mode:?} {limit}");
            assert_eq!(found.partial, (limit < all).then_some(Partial::Limit), "{mode:?} {limit}");
            let counted: usize = found.items.iter().map(|file| file.count).sum();
            assert_eq!(counted, limit.min(all) * if mode == GrepMode::Count { 2 } else { 1 });
        }
    }
}

#[test]
fn joining_a_name_is_the_same_as_parsing_the_whole_path() {
    for folder in ["/", "/a", &"/a".repeat(254), &"/a".repeat(255), &format!("/{}", "a".repeat(4094))] {
        for name in ["b", "", ".", "..", "...", "~", "c:", "b/c", "b\\c", "b\n", "\u{7f}", "\u{85}", "é", " "]
        {
            let joined = VirtualPath::new(folder).unwrap().join(name).ok();
            assert_eq!(joined, VirtualPath::new(&format!("{folder}/{name}")).ok(), "{name:?}");
        }
    }
}
