"""Small, randomly initialised models of many families, as factories for `zoo port architectures.py:NAME`."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn


def lively(module, inputs):
    """Outputs near zero pass any tolerance, so every layer gets weights that keep the signal at full size."""
    for name, parameter in module.named_parameters():
        if parameter.ndim > 1 and name.endswith("weight"):
            nn.init.normal_(parameter, 0, parameter[0].numel() ** -0.5)
        else:
            nn.init.normal_(parameter, 1.0 if name.endswith("weight") else 0.0, 0.2)
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        module(**inputs) if isinstance(inputs, dict) else module(
            inputs.repeat_interleave(4, 0) + torch.randn(8, *inputs.shape[1:])
        )
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_var.clamp_(min=0.1)
    return module.eval(), inputs


def from_transformers(name, head, **settings):
    import transformers

    config = getattr(transformers, f"{name}Config")(num_labels=16, **settings)
    module = getattr(transformers, name + head)(config)
    if head == "Model":
        mask = torch.tensor([[1] * 12, [1] * 7 + [0] * 5])
        return lively(module, {"input_ids": torch.randint(3, 100, (2, 12)), "attention_mask": mask})
    return lively(module, {"pixel_values": torch.randn(2, 3, 64, 64)})


vision, text = (partial(from_transformers, head=head) for head in ("ForImageClassification", "Model"))
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
STAGES = {"hidden_sizes": [16, 32], "depths": [1, 2]}

resnet = partial(vision, "ResNet", embedding_size=16, **STAGES)
regnet = partial(vision, "RegNet", embedding_size=16, groups_width=8, **STAGES)
mobilenet_v1 = partial(vision, "MobileNetV1", depth_multiplier=0.25)
mobilenet_v2 = partial(vision, "MobileNetV2", depth_multiplier=0.35)
efficientnet = partial(
    vision, "EfficientNet", width_coefficient=0.25, depth_coefficient=0.3, hidden_dim=320, image_size=64
)
convnext = partial(vision, "ConvNext", num_stages=2, **STAGES)
convnext_v2 = partial(vision, "ConvNextV2", num_stages=2, **STAGES)
poolformer = partial(vision, "PoolFormer", num_encoder_blocks=2, **STAGES)
vit = partial(vision, "ViT", image_size=64, **ENCODER)
deit = partial(vision, "DeiT", image_size=64, **ENCODER)
dinov2 = partial(
    vision, "Dinov2", image_size=96, patch_size=16, hidden_size=32, num_hidden_layers=2, num_attention_heads=2
)
swin = partial(vision, "Swin", image_size=64, embed_dim=16, depths=[2, 2], num_heads=[2, 2], window_size=4)
bert = partial(text, "Bert", vocab_size=100, **ENCODER)
roberta = partial(text, "Roberta", vocab_size=100, **ENCODER)
albert = partial(text, "Albert", vocab_size=100, embedding_size=16, **ENCODER)
electra = partial(text, "Electra", vocab_size=100, embedding_size=16, **ENCODER)
distilbert = partial(text, "DistilBert", vocab_size=100, dim=32, n_layers=2, n_heads=2, hidden_dim=64)


def unit(inputs, outputs, kernel=1, stride=1, groups=1, activation=nn.ReLU):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class Block(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def classifier(width, *blocks):
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(width, 16))
    return lively(nn.Sequential(unit(3, 16, 3, 2), *blocks, *head), torch.randn(2, 3, 32, 32))


def shufflenet_v2():
    def shuffle(x, branch):
        kept, changed = x.chunk(2, 1)
        x = torch.cat([kept, branch(changed)], 1)
        return x.view(x.size(0), 2, -1, *x.shape[2:]).transpose(1, 2).contiguous().view(x.shape)

    return classifier(16, *(Block(shuffle, nn.Sequential(unit(8, 8), unit(8, 8, 3, groups=8))) for _ in range(3)))


def mobilenet_v3():
    def inverted(x, expand, squeeze, project):
        y = expand(x)
        return x + project(y * F.hardsigmoid(squeeze(y.mean((2, 3), keepdim=True))))

    expand = nn.Sequential(unit(16, 48, activation=nn.Hardswish), unit(48, 48, 5, groups=48, activation=nn.Hardswish))
    return classifier(16, Block(inverted, expand, nn.Conv2d(48, 48, 1), unit(48, 16, activation=nn.Identity)))


def densenet():
    def layer(width):
        return nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(True), nn.Conv2d(width, 8, 3, padding=1))

    dense = (Block(lambda x, grow: torch.cat([x, grow(x)], 1), layer(width)) for width in (16, 24, 32))
    return classifier(20, *dense, unit(40, 20), nn.AvgPool2d(2))


def inception():
    factorised = nn.Sequential(nn.Conv2d(16, 8, (1, 7), padding=(0, 3)), nn.Conv2d(8, 8, (7, 1), padding=(3, 0)))
    branches = (unit(16, 8), unit(16, 8, 5), factorised, nn.Sequential(nn.AvgPool2d(3, 1, 1), unit(16, 8)))
    mixed = Block(lambda x, *parts: torch.cat([part(x) for part in parts], 1), *branches)
    return classifier(32, mixed, nn.MaxPool2d(3, 2, ceil_mode=True))


def squeezenet():
    def fire(x, squeeze, narrow, wide):
        return torch.cat([narrow(squeeze(x)), wide(squeeze(x))], 1)

    return classifier(32, nn.MaxPool2d(3, 2, ceil_mode=True), Block(fire, unit(16, 4), unit(4, 16), unit(4, 16, 3)))


def spatial_transformer():
    def warp(x, locate):
        theta = torch.tensor([[0.9, 0, 0], [0, 0.9, 0]]) + 0.1 * locate(x).view(-1, 2, 3)
        return F.grid_sample(x, F.affine_grid(theta, x.size(), False), align_corners=False)

    warping = Block(warp, nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(64, 6)))
    return classifier(16, warping)


def tsm():
    def network(clips, stem, branch, head):
        x = stem(clips.flatten(0, 1))
        y = x.view(-1, 4, *x.shape[1:])
        shifted = torch.zeros_like(y)
        shifted[:, :-1, :2], shifted[:, 1:, 2:4], shifted[:, :, 4:] = y[:, 1:, :2], y[:, :-1, 2:4], y[:, :, 4:]
        x = F.relu(x + branch(shifted.view(x.shape)))
        return head(x.mean((2, 3))).view(-1, 4, 16).mean(1)

    return lively(Block(network, unit(3, 16, 3, 2), unit(16, 16, 3), nn.Linear(16, 16)), torch.randn(2, 4, 3, 16, 16))


WRITTEN = (shufflenet_v2, mobilenet_v3, densenet, inception, squeezenet, spatial_transformer, tsm)
NAMES = [
    name
    for name, value in list(globals().items())
    if value in WRITTEN or (getattr(value, "args", None) and isinstance(value, partial))
]
