"""Random device links over the pool of build_pool.py. A seed fixes the objects, their packing and the options."""

import random
from dataclasses import dataclass, field

from generators import build_pool
from generators.build_pool import ARCHITECTURES, Source

TOOLKITS = ["13.0", "12.9", "13.5"]


@dataclass
class Build:
    # "nvcc" for `nvcc -dlink`, "clang" for `clang --offload-link`.
    driver: str
    toolkit: str
    architectures: list[str]
    # Each source, with the flavour in which it is compiled to NAME.o.
    objects: list[tuple[Source, str]] = field(default_factory=list)
    # Commands that make archives and the like of the objects.
    packing: list[list[str]] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    # The parts of each `ld -r` object that holds several of nvcc's modules.
    merged: dict[str, list[str]] = field(default_factory=dict)

    def reference_arguments(self) -> list[str]:
        """nvlink loses all but the first module of an object, where gpuld links them all (docs/cuda.md)."""
        return [part for word in self.arguments for part in self.merged.get(word, [word])]

    def has_debug(self) -> bool:
        return "-G" in self.arguments or any("debug" in flavour for _, flavour in self.objects)

    def has(self, feature: str) -> bool:
        return any(feature in source.features for source, _ in self.objects)


def choose_modules(rng: random.Random, pool: list[Source], driver: str) -> list[int]:
    """A few modules, and all that they need."""
    closures: list[set[int]] = []
    for number, module in enumerate(pool):
        closures.append({number}.union(*(closures[needed] for needed in module.needs)))
    if driver == "clang":
        closures = [closure for closure in closures
                    if not any(pool[number].features & build_pool.NVCC_ONLY for number in closure)]
    return sorted(set().union(*rng.choices(closures, k=rng.randint(1, 4))))


def choose_flavour(rng: random.Random, number: int, module: Source, driver: str, style: str) -> str:
    """Few modules come in the rarer flavours, since each costs a compilation."""
    if driver == "clang":
        return "clang-debug" if style == "debug" or (style == "mixed" and rng.random() < 0.3) else "clang"
    if style != "mixed":
        return "debug" if style == "debug" else "nvcc"
    rare = ["lineinfo", "old-clang", "lineinfo", "ptx"][number % 4]
    if rare == "old-clang" and module.features & build_pool.NVCC_ONLY:
        rare = "lineinfo"
    return rng.choice(["nvcc", "debug", rare, rare])


def pack(rng: random.Random, build: Build) -> None:
    """Deals the objects into groups, and puts each group on the command line in one of the ways that builds do."""
    flavours = {f"{source.name}.o": flavour for source, flavour in build.objects}
    modules = {f"{source.name}.o" for source, _ in build.objects if source.features}
    names = list(flavours)
    rng.shuffle(names)
    groups: list[list[str]] = []
    while names:
        size = rng.randint(1, 3)
        members, names = names[:size], names[size:]
        name = f"group{len(groups)}"
        # Every line has an object: nvcc wants an input file, and clang's wrapper takes its targets from objects.
        way = rng.choice(["objects", "objects", "path", "library", "library", "ld -r"])
        if not any(word in modules for group in groups for word in group):
            way = "objects"
        relocatable = [part for part in members if flavours[part] not in ("c++", "whole")]
        if way == "ld -r" and build.driver == "nvcc" and len(relocatable) > 1:
            # The parts can stand in for the object only if each of them lists the kernels that it launches.
            if all(part in modules and flavours[part] != "old-clang" for part in members):
                build.merged[f"{name}.o"] = members
            else:
                way = "path"
        if way == "objects":
            groups.append(members)
        elif way == "ld -r":
            build.packing.append(["ld", "-r", *members, "-o", f"{name}.o"])
            groups.append([f"{name}.o"])
        else:
            build.packing.append(["ar", "rcs", f"lib{name}.a", *members])
            words = [f"lib{name}.a"] if way == "path" else ["-L.", f"-l{name}"]
            # clang's wrapper does not choose members as the host linker does (docs/offload.md), so it gets them all.
            groups.append(["-Wl,--whole-archive", *words, "-Wl,--no-whole-archive"] if build.driver == "clang" else words)
    rng.shuffle(groups)
    build.arguments += [word for group in groups for word in group]


def build(seed: int, pool: list[Source]) -> Build:
    """Any nine seeds in a row cover each toolkit with each architecture."""
    rng = random.Random(seed)
    architectures = {ARCHITECTURES[seed // 3 % 3], *(arch for arch in ARCHITECTURES if rng.random() < 0.1)}
    result = Build("clang" if rng.random() < 0.15 else "nvcc", TOOLKITS[seed % 3],
                   sorted(architectures, key=ARCHITECTURES.index))
    style = rng.choice(["plain", "plain", "debug", "mixed", "mixed"])
    numbers = choose_modules(rng, pool, result.driver)
    result.objects = [(pool[number], choose_flavour(rng, number, pool[number], result.driver, style))
                      for number in numbers]
    if rng.random() < 0.35:
        result.objects.append((build_pool.address_table(rng.choice(numbers)), "c++"))
    result.objects += [(Source(name, text), flavour) for name, flavour, text in build_pool.BYSTANDERS
                       if rng.random() < 0.15 and (result.driver == "nvcc" or flavour == "c++")]
    pack(rng, result)

    if result.driver == "clang":
        # clang links for every architecture that its objects have.
        result.architectures = ARCHITECTURES
        return result
    chances = {"-G": 0.8 if style == "debug" else 0.1, "-lineinfo": 0.15, "-lcudadevrt": 0.2, "-Xcompiler=-fPIC": 0.2,
               "-Xnvlink=--ignore-host-info": 0.05}
    result.arguments += [option for option, chance in chances.items() if rng.random() < chance]
    result.arguments += build_pool.gencode(result.architectures)
    return result
