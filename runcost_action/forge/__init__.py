"""Talk to GitHub, Forgejo and Gitea: pull requests, workflow runs and artifacts."""
