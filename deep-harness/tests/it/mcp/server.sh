#!/bin/sh
# An MCP server on standard input and output that can misbehave. It logs what it reads to `received`.
echo 'a banner that is not JSON'
echo 'a line on stderr' >&2

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }

while read -r line; do
  printf '%s\n' "$line" >>received
  id=${line#*\"id\":}
  id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*)
      answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}'
      ;;
    *'"tools/list"'*)
      tools=$(printf '{"name":"%s","inputSchema":{}},' die env freeze ignore pid stay)
      answer "{\"tools\":[${tools%,}]}"
      ;;
    *'"ping"'*) answer '{}' ;;
    *'"name":"pid"'*) say $$ ;;
    *'"name":"env"'*) say "$(env | cut -d= -f1 | sort | tr '\n' ' ')" ;;
    *'"name":"freeze"'*) sleep 120 ;;
    *'"name":"die"'*)
      # This keeps the pipes open.
      sleep 120 &
      echo "cannot log in with ${TOKEN-}" >&2
      exit 3
      ;;
    *'"name":"stay"'*)
      # From now on only KILL ends it and its child.
      trap '' TERM
      sleep 120 &
      echo "$$ $!" >pids
      say "$$ $!"
      wait
      ;;
  esac
done
