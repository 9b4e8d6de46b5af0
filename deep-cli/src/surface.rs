//! Pins every command and flag, since scripts rely on them. Lines may be added to the snapshot, but not changed.

use clap::{Arg, ArgAction, Command, CommandFactory};

use crate::commands::Args;

#[test]
fn every_command_and_flag_is_still_there() {
    let mut program = Args::command();
    program.build();
    let commands = program.get_subcommands().filter(|command| command.get_name() != "help");
    let mut described: Vec<_> = [&program].into_iter().chain(commands).map(command).collect();
    described.sort();
    insta::assert_snapshot!("surface", described.join("\n\n"));
}

/// A command's flags are built only when it is chosen, and a doc comment on their struct would then replace its own.
#[test]
fn a_commands_help_starts_with_its_line_in_the_list() {
    let abouts = |program: &Command| -> Vec<_> {
        let commands = program.get_subcommands().filter(|command| command.get_name() != "help");
        commands.map(|command| (command.get_about().cloned(), command.get_long_about().cloned())).collect()
    };
    let (listed, mut built) = (Args::command(), Args::command());
    built.build();
    assert_eq!(abouts(&built), abouts(&listed));
}

fn command(command: &Command) -> String {
    let arguments = command.get_arguments().filter(|argument| argument.get_id() != "help");
    let mut lines: Vec<_> = arguments.map(|each| format!("\n  {}", argument(command, each))).collect();
    lines.sort();
    command.get_name().to_owned() + &lines.concat()
}

fn argument(command: &Command, argument: &Arg) -> String {
    let mut facts = Vec::from_iter(argument.get_index().map(|index| format!("#{index}")));
    facts.push(argument.to_string());
    facts.extend(argument.get_short().map(|short| format!("-{short}")));
    facts.extend(argument.is_required_set().then(|| "required".to_owned()));
    facts.extend(matches!(argument.get_action(), ArgAction::Append).then(|| "repeatable".to_owned()));
    facts.extend(argument.get_value_delimiter().map(|mark| format!("split at `{mark}`")));
    if argument.get_action().takes_values() {
        let values: Vec<_> = argument.get_possible_values().iter().map(|v| v.get_name().to_owned()).collect();
        facts.extend((!values.is_empty()).then(|| values.join("|")));
        facts.extend(default(argument).map(|default| format!("default: {default}")));
    }
    let conflicts = command.get_arg_conflicts_with(argument);
    facts.extend(conflicts.iter().filter_map(|other| Some(format!("not with --{}", other.get_long()?))));
    facts.join("; ")
}

/// Where the library or the command chooses it, only the help says what it is.
fn default(argument: &Arg) -> Option<String> {
    match argument.get_default_values() {
        [value] => Some(value.to_string_lossy().into_owned()),
        _ => Some(argument.get_help()?.to_string().split_once("[default: ")?.1.strip_suffix(']')?.to_owned()),
    }
}
