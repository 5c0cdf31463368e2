from runcost_action.forge.pull_requests import Reference as Reference
