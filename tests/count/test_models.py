import pytest

from runcost_action.count.model_names import published_name


@pytest.mark.parametrize(
    "name",
    [
        "gpt-5.5",
        "openai/gpt-5.5",
        "openrouter/anthropic/claude-sonnet-4.5",
        "claude-sonnet-4@20250514",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "qwen2.5-coder:32b",
        "@cf/meta/llama-3",
        "custom:sonnet-0",
        "claude-sonnet-4-6[1m]",
    ],
)
def test_a_plain_name_is_kept(name):
    assert published_name(name) == name


@pytest.mark.parametrize(
    ("written", "published"),
    [
        ("projects/my-project/locations/us/publishers/google/models/gemini-3-pro", "gemini-3-pro"),
        ("vertex_ai/projects/my-project/models/gemini-3-pro/", "gemini-3-pro"),
        ("accounts/acme/models/llama-3", "llama-3"),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.x", "us.x"),
        ("https://user:secret@host/v1/models/gpt-5?api-key=secret", "gpt-5"),
        ("llm.acme.internal/gpt-5", "gpt-5"),
        ("localhost:8080/gpt-5", "gpt-5"),
        ("/home/ann/models/llama.gguf", "llama.gguf"),
        ("C:\\Users\\ann\\llama.gguf", "llama.gguf"),
        ("ft:gpt-4o-2024-08-06:acme:support:9x7", "ft:gpt-4o-2024-08-06"),
        ("gpt-5?key=secret", "gpt-5"),
        ("bedrock/arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.x", "us.x"),
        ("openai/ft:gpt-4o:acme:support:9x7", "openai/ft:gpt-4o"),
        ("openai//srv/acme/llama.gguf", "llama.gguf"),
        ("local/home/ann/llama.gguf", "llama.gguf"),
        ("lmstudio/~/models/llama.gguf", "llama.gguf"),
        ("accounts/fireworks/models/llama-3#accounts/acme/deployments/1", "llama-3"),
    ],
)
def test_only_the_models_own_name_is_published(written, published):
    assert published_name(written) == published


@pytest.mark.parametrize(
    "written",
    [
        None,
        "https://user:secret@host",
        "https://user:se/cr/et@host.example",
        "https://llm.acme.internal/",
        "user:secret@host",
        "ann@acme.example",
        "10.0.0.5:8000",
        "bedrock/arn:aws:bedrock:us-east-1:123456789012:model",
        "projects/my-project",
        "arn:aws:bedrock:us-east-1:123456789012:model",
        "sk-ant-0123456789abcdefghijklmn",
    ],
)
def test_a_name_with_no_model_in_it_is_not_published(written):
    assert published_name(written) == "Unknown model"
