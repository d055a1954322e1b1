"""Packaging. Python 3.7 gets the reference stack (TensorFlow 1.15); 3.11 and newer get TensorFlow 2."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
X86_LINUX = "sys_platform == 'linux' and platform_machine == 'x86_64'"
ARM = "sys_platform != 'win32' and (platform_machine == 'aarch64' or platform_machine == 'arm64')"  # Linux and macOS

REFERENCE = [
    "tensorflow==1.15.3",  # 1.15.4 and 1.15.5 need numpy < 1.19, and envpool needs 1.19
    # No release of kfac installs beside TensorFlow 2, so kfac.engine=package needs this stack.
    "kfac==0.2.0",  # 0.2.2 pins tensorflow-probability 0.8, whose cloudpickle pin clashes with gym 0.26
    "tensorflow-probability==0.7.0",  # the release that kfac 0.2.0 imports on TensorFlow 1.15
    "numpy==1.19.5",  # TensorFlow 1.15 cannot convert symbolic tensors under numpy 1.20
    "scipy==1.7.3",  # the last release for Python 3.7
    "protobuf<3.21",  # later releases refuse TensorFlow 1.15's generated code
    "h5py<3",  # TensorFlow 1.15's Keras expects bytes from it
    "gym==0.26.2",  # the last release, and the one with the v4 MuJoCo tasks
    "mujoco==2.3.3",  # gym's Hopper-v4 does not load on 2.3.6
    "Box2D==2.3.10",  # BipedalWalker runs on gym here
]
CURRENT = [
    "tensorflow>=2.16,<2.23",  # the runtime calls a private method of Session, so each release must be tried first
    "numpy>=1.26",
    "scipy>=1.11",
    "gymnasium>=1.0",
    "mujoco>=3.1",
    "h5py",
    "tensorboard",  # newer TensorFlow no longer brings it
]
BOTH = [
    "cloudpickle",  # sends env factories to worker processes; never written to a file
    "imageio",  # gym's MuJoCo tasks import it
    "imageio-ffmpeg",
    "jinja2>=3.0",
    "joblib>=1.3",  # its count of cores reads the quotas of cgroup v2
    "matplotlib",
    "optuna>=4.0",
    "pandas>=1.3.5",  # reads CSV files
    "pillow>=9.1",
    "pygame; python_version < '3.14'",  # renders gym's classic-control tasks
    "pygame-ce; python_version >= '3.14'",
    "pylatexenc>=2.10,<3",
    "pyyaml>=5.1",
    "tabulate>=0.9",
    "tensorboardX",
    "threadpoolctl",
    "tqdm",
]

setup(
    name="trpo_kfac",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "trpo_kfac/__init__.py").read_text("utf-8"))[0],
    description="Natural-gradient policy training (ACKTR, TRPO) in TensorFlow graph mode",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    author="The trpo_kfac developers",
    license="MIT",
    license_files=["LICENSE"],
    keywords=["reinforcement learning", "natural gradient", "K-FAC", "ACKTR", "TRPO", "PPO", "SAC", "TensorFlow"],
    classifiers=[
        "Development Status :: 4 - Beta",
        "Intended Audience :: Science/Research",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3.7",
        "Programming Language :: Python :: 3.11",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Typing :: Typed",
    ],
    python_requires=">=3.7, !=3.8.*, !=3.9.*, !=3.10.*, <3.15",
    packages=[*find_packages(include=["trpo_kfac", "trpo_kfac.*"]), "trpo_kfac.config.shipped"],
    package_dir={"trpo_kfac.config.shipped": "configs"},  # a wheel has them inside the package
    package_data={
        "trpo_kfac": ["py.typed", "experiments/suites/*.yaml", "experiments/*/*.html"],
        "trpo_kfac.config.shipped": ["*/*.yaml"],
        "trpo_kfac.interop.export": ["*.jinja"],
    },
    install_requires=[
        *(f"{requirement}; python_version < '3.8'" for requirement in REFERENCE),
        *(f"{requirement}; python_version >= '3.8'" for requirement in CURRENT),
        # Held to known releases, because the hot loop calls the pool below its Python wrapper.
        f"envpool==0.8.4; python_version < '3.8' and {X86_LINUX}",
        f"envpool~=1.2.5; python_version >= '3.8' and (({X86_LINUX}) or ({ARM}))",
        *BOTH,
    ],
    extras_require={
        "ray": ["ray==2.7.2; python_version < '3.8'", "ray>=2.30; python_version >= '3.8'"],  # the last for 3.7
        # Later releases need a newer NumPy than TensorFlow 1.15 can have.
        "pettingzoo": ["pettingzoo==1.22.3; python_version < '3.8'", "pettingzoo>=1.24; python_version >= '3.8'"],
        "dmc": [
            "dm_control==1.0.11; python_version < '3.8'",
            "dm_control; python_version >= '3.8'",
        ],  # to draw its tasks
        "wandb": ["wandb"],
        "mlflow": ["mlflow-skinny", "sqlalchemy", "alembic"],  # the last two for its local store
        "onnx": ["tf2onnx", "onnxruntime"],
        # Twins of envpool's tasks that can be drawn in full. Neither has a build for newer Pythons.
        "video": ["Box2D==2.3.10; python_version < '3.14'", f"procgen==0.10.7; python_version < '3.8' and {X86_LINUX}"],
        "dev": [
            *("import-linter", "mypy", "psutil", "pytest", "pytest-xdist", "ruff", "types-PyYAML", "types-tabulate"),
            "mpe2; python_version >= '3.8'",  # the particle tasks, for a benchmark
            # The tests run a notebook and both trackers, and check our statistics. rliable fails on pandas 3.
            *(f"{name}; python_version >= '3.8'" for name in ("ipykernel", "nbclient", "rliable", "pandas<3")),
            *(f"{name}; python_version >= '3.8'" for name in ("wandb", "mlflow-skinny")),
            "minari; python_version >= '3.8'",  # the tests load our datasets with it
        ],
    },
    entry_points={"console_scripts": ["trpo-kfac = trpo_kfac.cli.main:main"]},
)
