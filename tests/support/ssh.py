"""Scratch SSH keys, and OpenSSH's own opinion of a signature."""

import subprocess


def make_key(folder, name="key", passphrase="", *kind):
    command = ["ssh-keygen", "-q", *(kind or ("-t", "ed25519")), "-a", "1", "-N", passphrase, "-C", name]
    subprocess.run([*command, "-f", folder / name], check=True)
    return folder / name


def public(key):
    return key.with_name(key.name + ".pub").read_text().strip()


def openssh_accepts(folder, allowed, name, namespace, signature, message):
    (folder / "allowed").write_text(allowed + "\n")
    (folder / "signature").write_text(signature)
    command = ["ssh-keygen", "-Y", "verify", "-f", "allowed", "-I", name, "-n", namespace, "-s", "signature"]
    return subprocess.run(command, cwd=folder, input=message, capture_output=True).returncode == 0
