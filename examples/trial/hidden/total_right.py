import sys

if __name__ == "__main__":
    print(sum(map(int, sys.stdin.read().split())))
