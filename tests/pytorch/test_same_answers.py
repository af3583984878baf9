"""generate --chat on a model's folder gives the greedy answer of transformers."""

import torch
import transformers
from test_same_tokens import LLAMA, built, saved

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content + eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


def test_a_folder_answers_as_in_transformers_without_caches_for_all_its_positions(lockstep):
    folder = saved(built("Llama 2"), lockstep.folder / "model", tokenizer_config=LLAMA | {"chat_template": TEMPLATE})
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    # A cache for so many would take 64 GiB.
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=2**30, initializer_range=0.5, eos_token_id=0, **sizes
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).eval()
    # The library replaces broken characters in another way.
    model.lm_head.weight.data[tokenizer.convert_tokens_to_ids([f"<0x{byte:02X}>" for byte in range(256)])] = 0
    model.save_pretrained(folder)

    messages = [{"role": "system", "content": "Be naïve."}, {"role": "user", "content": "Where is my order?"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt.input_ids.shape[1] :]
    flags = ["--system", messages[0]["content"], "--chat", messages[1]["content"], "--max-tokens=12"]
    ours = lockstep.run("generate", folder, *flags, prefix=["prlimit", f"--as={2**34}"]).stdout
    assert ours.splitlines() == (tokenizer.decode(answer) + "\n").splitlines()
