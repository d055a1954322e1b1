"""Two of PettingZoo's turn-based games. Then try: trpo-kfac eval RUN --against random

trpo-kfac train env.id=examples/envs/board_games.py:tic_tac_toe selfplay.enabled=true steps=5e5
"""

from typing import Any

from pettingzoo.classic.connect_four import connect_four as four
from pettingzoo.classic.tictactoe import tictactoe


def tic_tac_toe() -> Any:
    return tictactoe.raw_env()  # without the wrappers that check moves: the mask allows only legal ones


def connect_four() -> Any:
    return four.raw_env()
